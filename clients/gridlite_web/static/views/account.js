import { get, keepToken, send } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { badge, button, card, empty, errorText, field, heading, link, table } from "../parts.js";

export function loginView(error, hadLogin, retry) {
  if (error.code === "sign_on") {
    const again = button("Sign on again", () => location.reload(), { class: "primary" });
    return h("section.card.login", heading("Your sign-on has expired"), again);
  }
  const onsubmit = (event) => {
    event.preventDefault();
    const pasted = event.target.elements.secret.value.trim();
    if (pasted.includes("#login=")) location.hash = pasted.slice(pasted.indexOf("#"));
    else retry(pasted.replace(/\W/g, ""));
  };
  const isDenied = error.code === "denied";
  const input = h("input", {
    name: "secret",
    type: "password",
    autocomplete: "off",
    required: true,
  });
  return h(
    "section.card.login",
    heading(hadLogin && !isDenied ? "Your login has expired" : "Log in"),
    (hadLogin || isDenied) &&
      h("p.muted", errorText({ message: error.message, hint: isDenied && error.hint })),
    h(
      "p",
      "There is no password. In a shell on the cluster, run this, and open the link that it prints:",
    ),
    h("pre", "gridlite web login"),
    h(
      "form.tools",
      { onsubmit },
      field("Or paste the link here", input),
      h("button.primary", "Log in"),
    ),
  );
}

export function accountView(page) {
  let tokens = [];

  async function logOut() {
    await page.act(async () => {
      const outcome = await send("POST", "logout");
      keepToken(null);
      return outcome;
    });
  }

  function revokeButton({ id }) {
    if (id === page.me.login?.id) return badge("running", "this one");
    const revoke = () => page.act(() => send("DELETE", `tokens/${id}`), `Revoke ${id}?`, "Revoke");
    return page.mayChange && button("Revoke", revoke, { "aria-label": `Revoke ${id}` });
  }

  const columns = [
    { title: "Id", cell: (each) => h("code", each.id) },
    { title: "Kind", cell: (each) => `${each.kind}${each.read_only ? ", read-only" : ""}` },
    { title: "Label", class: "wide", cell: (each) => each.label },
    { title: "Made", class: "wide", cell: (each) => `${moment(each.made_at)} on ${each.host}` },
    { title: "Expires", cell: (each) => moment(each.expires_at) },
    { title: "Action", class: "actions", cell: revokeButton },
  ];

  return {
    title: "Account",
    load: async () => {
      ({ tokens } = await get("tokens"));
    },
    render: () => [
      heading(
        page.me.user,
        badge("held", page.mayChange ? page.me.role : "read-only"),
        page.me.login && h("div.tools", button("Log out", logOut)),
      ),
      card(
        "Logins and tokens",
        null,
        tokens.length ? table(columns, tokens, (each) => each.id) : empty("You have none."),
      ),
      card(
        "For scripts",
        link("api/v1/openapi.json", "OpenAPI schema"),
        h("p", "All that this page does, a script can do too:"),
        h(
          "pre",
          "token=$(gridlite web login --token)\n",
          `echo "Authorization: Bearer $token" | curl -H @- ${new URL("api/v1/jobs", location.href)}`,
        ),
      ),
    ],
  };
}
