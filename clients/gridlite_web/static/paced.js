// Something that is work for the master, and so is asked for the less often the longer it takes.

import { now } from "./format.js";

const LEAST_SECONDS = 5;
const MOST_SECONDS = 120;
// The first of these seconds are mostly the network's. Each further one earns so many of rest.
const FREE_SECONDS = 0.02;
const REST_IF_UNCHANGED = 1000;
// For what is slow and changes all the time, such as the sums of a large array.
const SLOW_SECONDS = 0.3;
const REST_IF_CHANGED = 20;

export class Paced {
  value = null;
  #last = null;

  /** Fetches at once for a new `subject`, soon for a new `version`, and otherwise now and then. */
  async update(subject, version, fetch) {
    const last = this.#last;
    if (last?.subject === subject && now() - last.began < rest(last, version)) return false;
    const own = { subject, version, began: now(), took: Infinity };
    this.#last = own;
    try {
      const value = await fetch();
      if (this.#last === own) this.value = value;
    } catch (error) {
      this.#last = null;
      throw error;
    }
    own.took = now() - own.began;
    return true;
  }
}

function rest({ version, took }, newVersion) {
  if (took === Infinity) return Infinity;
  const ifChanged = took > SLOW_SECONDS ? REST_IF_CHANGED * took : 0;
  if (version !== newVersion) return ifChanged;
  const usual = Math.min(MOST_SECONDS, REST_IF_UNCHANGED * (took - FREE_SECONDS));
  return Math.max(LEAST_SECONDS, usual, ifChanged);
}
