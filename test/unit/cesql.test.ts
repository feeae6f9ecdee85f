import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { parse } from "yaml";
import { compile } from "../../functions/knative/cesql/compile.ts";
import { CesqlError, compileLike } from "../../functions/knative/cesql/values.ts";
import { matcherFor } from "../../functions/knative/events/matching.ts";
import { readEvent } from "../../functions/knative/events/read-event.ts";

const event = { type: "order.paid", total: "120", gift: "TRUE", "2nd": "x", note: "it's 5% off" };
const isLike = (text, pattern) => compileLike(pattern)(text);
const evaluate = (text) => compile(text)((name) => event[name]);

test("expressions have the values that CloudEvents SQL gives them", () => {
  const cases = {
    "Type = 'order.paid' and exists 2nd and not exists coupon": true,
    "total > 99": true,
    "total = '0120'": false,
    "'0120' = 120": true,
    "gift = true": true,
    "true = gift": false,
    "2 + 3 * 4 - 10 / 4 % 3": 12,
    "total-20": 100,
    "-7 / 2": -3,
    "-7 % 7": 0,
    "- -total": 120,
    "-2147483648 < +1": true,
    "false AND false OR true": true,
    "true OR true AND false": false,
    "true XOR true": false,
    "true OR coupon = 1": true,
    "NOT false = true": true,
    "NOT 0 AND NOT NOT 1": true,
    "total IN (7, 60 * 2) AND type NOT IN ('a')": true,
    "note LIKE 'it\\'s _\\% %' AND note = 'it''s 5% off'": true,
    'type NOT LIKE "order"': true,
    "concat_ws('-', upper(left(type, 2)), right(type, 4), length('né😀'), true)": "OR-paid-3-true",
    "CONCAT(SUBSTRING(type, 7), SUBSTRING(type, -4, 1), SUBSTRING(type, 0), RIGHT(type, 0))": "paidp",
    "STRING(ABS(-3) + INT(gift = true)) = TRIM(LOWER(' 4 ')) AND BOOL(2)": true,
  };
  for (const [text, value] of Object.entries(cases)) assert.equal(evaluate(text), value, text);
});

test("an error on one event is raised, and never stands in for a value", () => {
  const cases = [
    "NOT coupon",
    "NOT 10",
    "coupon != 1",
    "1 / 0",
    "1 % 0",
    "type > 1",
    "BOOL(type)",
    "2147483647 + 1",
    "LEFT(type, -1)",
    "SUBSTRING(type, 11)",
  ];
  for (const text of cases) {
    const expression = compile(text);
    assert.throws(() => expression((name) => event[name]), { name: "CesqlError" }, text);
  }
});

test("text that is no expression is refused with the place and the cause", () => {
  const cases = {
    "type == 'a'": /expected a value, got = at character 7/,
    "type = 'a": /got ' at character 8/,
    "(1 + 2": /expected "\)", got the end/,
    "type LIKE note": /a pattern in quotes/,
    "type IN ()": /expected a value/,
    "type NOT 1": /LIKE or IN/,
    "1 2": /an operator or the end/,
    "constructor(1)": /one of the functions INT, /,
    "LEFT(type)": /LEFT cannot take 1 arguments/,
    "99999999999 = 1": /32 bits/,
    ["(".repeat(1000)]: /more than 200 brackets/,
    ["-".repeat(2001)]: /longer than 2000/,
  };
  for (const [text, message] of Object.entries(cases))
    assert.throws(() => compile(text), { name: "CesqlError", message }, text);
  assert.equal(evaluate(`${"(".repeat(200)}${"-".repeat(1500)}1${")".repeat(200)}`), 1);
});

test("LIKE ends on a pattern that a regular expression would never finish", () => {
  assert.equal(isLike("a".repeat(5000), `${"%a".repeat(50)}b`), false);
  assert.equal(isLike(`${"a".repeat(5000)}b`, `${"%a".repeat(50)}b`), true);
});

test("LIKE covers the whole text, uses no letter twice, and knows no wildcards but its own", () => {
  const like = [
    ["", ""],
    ["", "%%"],
    ["abab", "%ab"],
    ["a\n😀", "a__"],
    ["5%_", "5\\%\\_"],
    ["(a\\b$", "(%\\b$"],
  ];
  const unlike = [
    ["a", ""],
    ["a", "a%a"],
    ["ab", "a."],
    ["ba", "a%"],
    ["a\n", "%a"],
    ["50", "5\\%"],
  ];
  for (const [text, pattern] of like) assert.equal(isLike(text, pattern), true, pattern);
  for (const [text, pattern] of unlike) assert.equal(isLike(text, pattern), false, pattern);
});

test("a text that nested calls multiply is an error of that expression, and takes no memory", () => {
  const nested = `${"CONCAT_WS(".repeat(12)}type${",1,1,1,1,1,1,1,1,1,1)".repeat(12)}`;
  assert.throws(() => evaluate(`LENGTH(${nested}) > 0`), { name: "CesqlError", message: /longer than 16384/ });
});

const { CESQL_TCK } = process.env;
const needsTck = { skip: !CESQL_TCK && "CESQL_TCK does not name the folder cesql/cesql_tck of cloudevents/spec" };

test("every case of the TCK passes, alone and as a Trigger's filter", needsTck, (t) => {
  const cases = globSync(`${CESQL_TCK}/*.yaml`).flatMap((file) => {
    const text = readFileSync(file, "utf8");
    // An expression such as TRUE is text, whatever YAML makes of it.
    const asText = parse(text, { schema: "failsafe" }).tests;
    return parse(text).tests.map((each, index) => ({ ...each, expression: asText[index].expression }));
  });
  for (const { name, expression, result, error, event, eventOverrides } of cases) {
    const attributes = { specversion: "1.0", id: "1", source: "s", type: "t", ...event, ...eventOverrides };
    const run = () => compile(expression)((attribute) => attributes[attribute]);
    if (error) assert.throws(run, CesqlError, name);
    else assert.equal(run(), result, name);
    // Admission refuses these.
    if (error === "parse" || error === "missingFunction") continue;
    const sent = readEvent({ "content-type": "application/cloudevents+json" }, Buffer.from(JSON.stringify(attributes)));
    assert.equal(matcherFor({ filters: [{ cesql: expression }] })(sent), !error && result === true, name);
  }
  assert.ok(cases.length > 0);
  t.diagnostic(`${cases.length} cases`);
});
