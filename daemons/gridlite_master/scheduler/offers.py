"""What each queue instance could give a demand, as far as the configuration decides it."""

from dataclasses import dataclass

from gridlite.errors import Refusal
from gridlite.model.complexes import Complex, Value
from gridlite.model.quotas import is_formula
from gridlite_master.scheduler.needs import (
    Level,
    Need,
    consumption,
    levels_of,
    needs_on,
    parse_requests,
    quota_rules,
)
from gridlite_master.state.hosts import Instance
from gridlite_master.state.jobs import Counter, Demand
from gridlite_master.state.layout import Layout
from gridlite_master.state.rights import admits_project, admits_user

MAX_CACHED_OFFERS = 200_000
MAX_CACHED_MATCHERS = 10_000


@dataclass(frozen=True, slots=True)
class LoadCheck:
    definition: Complex
    wanted: Value
    # Nothing is configured for it here, so only a load value can meet the request.
    required: bool


@dataclass(slots=True, eq=False)
class Offer:
    instance: Instance
    # Why the demand can never use this instance, if that is so.
    refusal: str = ""
    needs: tuple[Need, ...] = ()
    load_checks: tuple[LoadCheck, ...] = ()
    # Counters that must stand at zero, for exclusive use.
    must_be_idle: tuple[Counter, ...] = ()
    may_lead: bool = True
    # Named by -masterq but not by -q: good for the script's slot alone.
    only_leads: bool = False


def matcher_for(layout: Layout, demand: Demand, pe: str) -> "Matcher":
    if layout.cached_offers > MAX_CACHED_OFFERS or len(layout.matchers) > MAX_CACHED_MATCHERS:
        layout.matchers.clear()
        layout.cached_offers = 0
    if (demand, pe) not in layout.matchers:
        layout.matchers[demand, pe] = Matcher(layout, demand, pe)
    return layout.matchers[demand, pe]


class Matcher:
    """The offers for one demand in one parallel environment, or in none."""

    def __init__(self, layout: Layout, demand: Demand, pe: str) -> None:
        self.layout = layout
        self.demand = demand
        self.pe = pe
        self._offers: dict[Instance, Offer] = {}
        self._fault = ""
        try:
            self.hard = parse_requests(layout.site, demand.hard_resources)
            self.soft = parse_requests(layout.site, demand.soft_resources)
        except Refusal as refusal:
            self.hard, self.soft, self._fault = {}, {}, f"cannot run: {refusal.message}"
        self.amounts = consumption(layout.site, self.hard)
        definitions = layout.site.complexes.values()
        self._forced = [d for d in definitions if d.requestable == "FORCED" and d not in self.hard]
        self._exclusive = [each for each in definitions if each.relop == "EXCL"]

    def offer(self, instance: Instance) -> Offer:
        if instance not in self._offers:
            self._offers[instance] = self._make_offer(instance)
            self.layout.cached_offers += 1
        return self._offers[instance]

    def asked(self) -> str:
        resources = ",".join(f"{name}={text}" for name, text in self.demand.hard_resources)
        return f"(-l {resources or 'NONE'})"

    def shortfall(self, counter: Counter, source: str, definition: Complex, value: Value) -> str:
        """`source` is Grid Engine's letter: f for fixed, c for consumable, l for a load value."""
        place = {"global": "globally", "host": 'at host "{}"', "queue": 'in queue "{}"'}[counter[0]]
        offered = f"{counter[0][0]}{source}:{definition.name}={definition.show(value)}"
        where = place.format(*counter[1:])
        return f"{self.asked()} cannot run {where} because it offers only {offered}"

    def fixed_values(self, definition: Complex, instance: Instance) -> list[tuple[Level, Value]]:
        levels = levels_of(self.layout.site, instance)
        if definition.name == "hostname":
            return [(levels[1], instance.host.name)]
        name = definition.name
        return [(level, level.values[name]) for level in levels if name in level.values]

    def _make_offer(self, instance: Instance) -> Offer:
        demand, names = self.demand, self.layout.names
        listed = not demand.hard_queues or any(names(q, instance) for q in demand.hard_queues)
        named_leader = any(names(pattern, instance) for pattern in demand.master_queues)
        if not (listed or named_leader):
            cause = "it is not contained in its hard queue list (-q)"
            return Offer(instance, f'cannot run in queue "{instance.name}" because {cause}')
        if refusal := self._fault or self._access_refusal(instance) or self._refusal(instance):
            return Offer(instance, refusal)
        return Offer(
            instance,
            needs=tuple(needs_on(self.layout, demand, self.pe, self.amounts, instance)),
            load_checks=tuple(self._load_checks(instance)),
            must_be_idle=tuple(self._idle_counters(instance)),
            may_lead=named_leader or not demand.master_queues,
            only_leads=not listed,
        )

    def _access_refusal(self, instance: Instance) -> str:
        site, demand, settings = self.layout.site, self.demand, instance.settings
        queue = f'queue "{instance.name}"'
        for place, admission in (
            ('host "global"', site.global_host.admission),
            (f'host "{instance.host.name}"', site.exec_hosts[instance.host.name].admission),
            (queue, settings.admission),
        ):
            if not admits_user(site, admission, demand.user, demand.groups):
                return f"has no permission for {place}"
            if not admits_project(admission, demand.project):
                project = f"project {demand.project}" if demand.project else "no project"
                return f"({project}) does not have the correct project to run in {place}"
        if self.pe and self.pe not in settings.pe_list:
            return f'cannot run in {queue} because PE "{self.pe}" is not in pe list'
        if demand.immediate and not settings.interactive:
            return f"cannot run in {queue} because it is not of type interactive"
        if not (self.pe or demand.immediate or settings.batch):
            return f"cannot run in {queue} because it is not of type batch"
        return ""

    def _refusal(self, instance: Instance) -> str:
        for definition in self._forced:
            if self.fixed_values(definition, instance):
                forced = f"does not request 'forced' resource \"{definition.name}\""
                return f"{forced} of queue instance {instance.name}"
        for definition, wanted in self.hard.items():
            if definition.consumable == "NO":
                for level, value in self.fixed_values(definition, instance):
                    if not definition.satisfied(wanted, value):
                        return self.shortfall(level.counter, "f", definition, value)
        for counter, rule in quota_rules(self.layout, self.demand, self.pe, instance):
            for definition, wanted in self.hard.items():
                text = rule.limits.get(definition.name)
                fixed = text and definition.consumable == "NO" and not is_formula(text)
                if fixed and not definition.satisfied(wanted, definition.parse(text or "")):
                    return over_quota(counter)
        return ""

    def _load_checks(self, instance: Instance) -> list[LoadCheck]:
        checks = []
        borrowed = self.layout.site.exec_hosts[instance.host.name].borrowed
        for definition, wanted in self.hard.items():
            if definition.consumable != "NO" and not wanted:
                continue
            configured = definition.name in borrowed or self.fixed_values(definition, instance)
            checks.append(LoadCheck(definition, wanted, required=not configured))
        return checks

    def _idle_counters(self, instance: Instance) -> list[Counter]:
        """An exclusive job needs the place empty; any other needs it free of exclusive ones."""
        return [
            (*level.counter, "slots" if definition in self.amounts else definition.name)
            for definition in self._exclusive
            for level, _ in self.fixed_values(definition, instance)
        ]


def over_quota(counter: Counter) -> str:
    scope = "/".join(counter[3:8])
    return f'cannot run because it exceeds limit "{scope}/" in rule "{counter[1]}/{counter[2]}"'
