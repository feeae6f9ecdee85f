import assert from "node:assert/strict";
import { Writable } from "node:stream";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { formatLogLine } from "../../lib/dev/session/log-lines.ts";
import { createScreen } from "../../lib/dev/session/screen.ts";

process.env.TERM = "xterm";

function screenOn(traits) {
  let written = "";
  const output = new Writable({
    write(chunk, _encoding, done) {
      written += chunk;
      done();
    },
  });
  const take = () => {
    const text = written;
    written = "";
    return text;
  };
  return { screen: createScreen(Object.assign(output, traits)), take };
}

const row = (name, ready, reason = "", message = "") => ({
  namespace: "shop",
  object: `Site/${name}`,
  ready,
  reason,
  message,
});

test("on a pipe, the table is one line for each change of Ready or Reason", () => {
  const { screen, take } = screenOn({});
  screen.show([row("a", "Unknown", "Waiting"), row("b", "True")]);
  assert.match(
    take(),
    /^ {2}NAMESPACE +OBJECT +READY +REASON +MESSAGE\n.*Site\/a +Unknown +Waiting\n.*Site\/b +True\n$/,
  );
  screen.show([row("a", "Unknown", "Waiting", "Other words."), row("b", "True")]);
  assert.equal(take(), "");
  screen.show([row("a", "True")]);
  assert.match(take(), /^.*Site\/a +True\n.*Site\/b +- +\(deleted\)\n$/);
});

test("on a pipe, every row lines up with the headings above it", () => {
  const { screen, take } = screenOn({});
  for (const name of ["a", "medium-name", "long".repeat(8), "b"]) screen.show([row(name, "False", "Broken", "Why.")]);
  const lines = take().trimEnd().split("\n");
  assert.equal(lines.filter((line) => line.includes("NAMESPACE")).length, 2);
  let column = 0;
  for (const line of lines) {
    if (line.includes("NAMESPACE")) column = line.indexOf("REASON");
    else assert.match(line.slice(column), /^(Broken|\(deleted\))/, lines.join("\n"));
  }
});

test("on a pipe, a demo's objects are listed once, when it is over", () => {
  const { screen, take } = screenOn({});
  const demo = (...args) => ({ ...row(...args), namespace: "demo-one" });
  screen.holdBack(["demo-one"]);
  screen.show([demo("a", "Unknown"), demo("b", "True")]);
  screen.show([demo("a", "True"), row("mine", "True")]);
  assert.match(take(), /^.*MESSAGE\n.*Site\/mine +True\n$/);
  screen.holdBack([]);
  assert.match(take(), /^ {2}demo-one +Site\/a +True\n$/);
});

test("on a terminal, the table fits the window and shows the worst rows", () => {
  const { screen, take } = screenOn({ isTTY: true, columns: 60, rows: 10 });
  const healthy = Array.from({ length: 50 }, (_, index) => row(`a${index}`, "True"));
  screen.show([...healthy, row("y", "Unknown"), row("z", "False", "Broken", "long ".repeat(50))]);
  const lines = stripVTControlCharacters(take()).trim().split("\n");
  assert.equal(lines.length, 7);
  assert.ok(lines.every((line) => line.length <= 60));
  assert.match(lines.join("\n"), /MESSAGE\n.*Site\/z.*…\n.*Site\/y[\s\S]*… and 47 more$/);
});

test("a user's text can neither steer the terminal nor forge a line", () => {
  for (const isTTY of [false, true]) {
    const { screen, take } = screenOn({ isTTY, columns: 200 });
    screen.show([row("a", "False", "\u001b]0;title\u0007\nReady", "x\nReady\r\u009b2J\u202e")]);
    screen.print("\u001b]0;title\u0007");
    const text = take();
    for (const raw of ["\u001b]", "\u0007", "\u009b", "\u202e", "\r", "\nReady"]) assert.ok(!text.includes(raw), text);
    assert.ok(text.includes("\\u001b]0;title\\u0007"));
  }
});

test("the log shows errors with the author's frames, and hides routine lines", () => {
  const line = (fields) => formatLogLine("functions", JSON.stringify(fields));
  assert.equal(line({ level: "info", message: "reconciled", key: "site/shop/a", outcome: "done", ms: 3 }), undefined);
  assert.equal(line({ level: "info", message: "started", role: "functions" }), undefined);
  assert.equal(
    line({ level: "info", message: "started", key: "k", outcome: "good" }),
    'functions | info k: started {"outcome":"good"}',
  );
  assert.equal(
    line({ level: "info", message: "sized", key: "k", uid: "u", n: 2 }),
    'functions | info k: sized {"n":2}',
  );
  const error = "Error: no\n    at reconcile (/p/functions/site.ts:3:9)\n    at act (/p/lib/reconcile/steps.ts:1:1)";
  assert.equal(
    line({ level: "error", message: "no", key: "k", outcome: "failed", ms: 3, error }),
    "functions | error k: no\n    at reconcile (/p/functions/site.ts:3:9)",
  );
});
