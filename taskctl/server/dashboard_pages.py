"""The dashboard's pages. Unlike textual-serve's own, they load nothing from other hosts."""

from html import escape

_STYLE = """
:root { color-scheme: dark light; --back: #14171f; --card: #1c202b; --text: #d8deec; --muted: #8b94ab;
        --accent: #7fa9ff; --fault: #ff7b86; }
@media (prefers-color-scheme: light) {
  :root { --back: #fcfcfa; --card: #eff1f5; --text: #20242e; --muted: #5f687a; --accent: #1f55c4; --fault: #bb2233; }
}
body { margin: 0; background: var(--back); color: var(--text); font: 16px system-ui, sans-serif; }
.card { position: fixed; inset: 0; z-index: 20; margin: auto; box-sizing: border-box; width: min(30rem, 92vw);
        height: fit-content; padding: 2rem; border-radius: 10px; background: var(--card); }
.card h1 { margin-top: 0; font-size: 1.4rem; }
.card p, header { color: var(--muted); }
.card code { display: inline-block; font-size: .85rem; }
.card .fault { color: var(--fault); }
.card input, .card button { box-sizing: border-box; width: 100%; margin-top: .6rem; padding: .6rem; font: inherit;
                            border: 1px solid var(--muted); border-radius: 6px; }
.card input { background: var(--back); color: var(--text); }
.card button { border: 0; background: var(--accent); color: var(--back); font-weight: 600; cursor: pointer; }
header { display: flex; justify-content: space-between; align-items: center; height: 26px; padding: 0 10px;
         font-size: 13px; }
header a { margin: 0 16px 0 auto; color: var(--accent); text-decoration: none; }
header button { border: 0; background: none; color: var(--accent); font: inherit; cursor: pointer; }
#terminal { position: fixed; inset: 26px 0 0 0; width: auto; height: auto; }
#terminal .xterm .xterm-viewport { background: var(--back) !important; overflow: hidden; }
#ended, .-first-byte #starting, .-closed #starting { display: none; }
.-closed #ended { display: block; }
.-closed #terminal, body:not(.-first-byte) #terminal { opacity: 0; }
"""
_FONT = """
@font-face { font-family: "Roboto Mono"; font-weight: 100 700;
             src: url(static/fonts/RobotoMono-VariableFont_wght.ttf); }
"""
# Runs after textual.js, which has set window.onload.
SCRIPT = """
const start = window.onload;
window.onload = async () => {
  if (innerWidth < 600 && location.pathname.endsWith("/")) return location.replace("home");
  const address = new URL(matchMedia("(prefers-color-scheme: light)").matches ? "ws-light" : "ws", location.href);
  document.getElementById("terminal").dataset.sessionWebsocketUrl = address.href.replace(/^http/, "ws");
  // textual.js would fetch an address given in the query.
  history.replaceState(null, "", location.pathname);
  // The terminal measures its cells once, so the font must be there first.
  await document.fonts.load('15px "Roboto Mono"').catch(() => {});
  // Focus is reported over the socket, so it waits for that to open.
  new MutationObserver((_, observer) => {
    observer.disconnect();
    document.querySelector(".xterm-helper-textarea").focus();
  }).observe(document.body, { attributeFilter: ["class"] });
  start();
};
// textual.js keeps its socket to itself.
let socket, hasUnsaved = false;
window.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    socket = this;
    this.addEventListener("close", () => { hasUnsaved = false; });
    this.addEventListener("message", ({ data }) => {
      const [kind, value] = typeof data === "string" ? JSON.parse(data) : [];
      if (kind === "unsaved") hasUnsaved = value;
    });
  }
};
addEventListener("beforeunload", (event) => { if (hasUnsaved) event.preventDefault(); });
// The terminal would turn these keys into control characters. Kept from it, they copy and paste as anywhere else.
addEventListener("keydown", (event) => {
  if (event.ctrlKey && !event.altKey && ["c", "v"].includes(event.key.toLowerCase())) event.stopPropagation();
}, true);
// Unless the terminal had a selection of its own, made with Shift held, the app copies what is selected in it.
addEventListener("copy", (event) => {
  if (!event.defaultPrevented) socket.send(JSON.stringify(["stdin", "\\x03"]));
});
// Browsers offer this only over HTTPS and on loopback.
navigator.clipboard ??= {
  async writeText(text) {
    addEventListener("copy", (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    }, { capture: true, once: true });
    document.execCommand("copy");
  },
};
// textual.js asks for downloads at the root, where the cookie is not sent.
const openWindow = window.open.bind(window);
window.open = (address, ...rest) => {
  const root = location.origin + "/download/";
  if (!address || !address.startsWith(root)) return openWindow(address, ...rest);
  Object.assign(document.createElement("a"), { href: "download/" + address.slice(root.length), download: "" }).click();
};
"""


def _page(head: str, body: str) -> str:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>taskctl</title>
<link rel="icon" href="data:,">
<style>{_STYLE}</style>
{head}
</head>
<body>{body}</body>
</html>
"""


def login(fault: str = "", then: str = "") -> str:
    alert = f'<p class="fault" role="alert">{escape(fault)}.</p>' if fault else ""
    return _page(
        "",
        f"""
<form class="card" method="post" action="/dashboard/login">
  <h1>taskctl</h1>
  <label>Token <input type="password" name="token" autocomplete="current-password" required autofocus></label>
  {alert}
  <input type="hidden" name="then" value="{escape(then)}">
  <button type="submit">Log in</button>
  <p>The operator makes one with <code>taskctl token create human</code>.</p>
</form>""",
    )


def terminal(agent: str) -> str:
    return _page(
        f"""<style>{_FONT}</style>
<link rel="stylesheet" href="static/css/xterm.css">
<script src="static/js/textual.js"></script>
<script src="page.js"></script>
<noscript><meta http-equiv="refresh" content="0; url=home"></noscript>""",
        f"""
<header>
  <span>Logged in as {escape(agent)}</span>
  <a href="home">Plain pages</a>
  <form method="post" action="logout"><button>Log out</button></form>
</header>
<p class="card" id="starting">Starting…</p>
<form class="card" id="ended" action="./">
  <h1>The session has ended</h1>
  <p>You quit, the token was revoked, the server stopped, or too many dashboards are open.</p>
  <button>Open it again</button>
</form>
<div id="terminal" class="textual-terminal" data-font-size="15"></div>""",
    )
