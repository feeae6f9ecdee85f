import { FUNCTIONS, OPERATORS } from "./builtins.ts";
import { asBoolean, asInteger, compileLike, equals, fail, int32, negated, type Value } from "./values.ts";

/** Gives an expression's value for one event's attributes, and throws a CesqlError at its first error. */
export type Expression = (attribute: (name: string) => Value | undefined) => Value;

// These keep the parser within the stack.
const LONGEST = 2000;
const MOST_BRACKETS = 200;

const TOKEN = /'(?:\\.|''|[^'\\])*'|"(?:\\.|""|[^"\\])*"|\w+|[<>!]=|<>|\S/gs;
const KEYWORD = /^(AND|OR|XOR|NOT|LIKE|EXISTS|IN|TRUE|FALSE)$/i;
const STRING = /^(['"]).*\1$/s;

/** Other backslashes stay, for LIKE. */
function unquote(token: string): string {
  const quote = token.charAt(0);
  const inner = token.slice(1, -1);
  return inner.replace(/\\.|''|""/gs, (pair) => (pair === `\\${quote}` || pair === quote + quote ? quote : pair));
}

class Parser {
  readonly #tokens: RegExpExecArray[];
  #at = 0;

  constructor(text: string) {
    this.#tokens = [...text.matchAll(TOKEN)];
  }

  whole(): Expression {
    const expression = this.#binary();
    return this.#peek() === "" ? expression : this.#expected("an operator or the end");
  }

  #binary(level = 0): Expression {
    const operators = OPERATORS[level];
    if (!operators) return this.#postfix();
    let result = this.#binary(level + 1);
    for (;;) {
      const apply = operators[this.#peek().toUpperCase()];
      if (!apply) return result;
      this.#at++;
      const [left, right] = [result, this.#binary(level + 1)];
      result = (event) => apply(left(event), () => right(event));
    }
  }

  #postfix(): Expression {
    let result = this.#unary();
    for (;;) {
      const left = result;
      const isNegated = this.#take("NOT");
      if (this.#take("LIKE")) {
        const isLike = compileLike(unquote(this.#match(STRING) ?? this.#expected("a pattern in quotes")));
        result = (event) => isLike(String(left(event))) !== isNegated;
      } else if (this.#take("IN")) {
        this.#require("(");
        const members = this.#list();
        result = (event) => {
          const value = left(event);
          return members.some((member) => equals(member(event), value)) !== isNegated;
        };
      } else return isNegated ? this.#expected("LIKE or IN") : result;
    }
  }

  #unary(): Expression {
    const sign = /^[0-9]+$/.test(this.#peek(1)) ? this.#match(/^[+-]$/) : undefined;
    const digits = this.#match(/^[0-9]+$/);
    if (digits) return constant(asInteger((sign ?? "") + digits));
    if (this.#take("NOT")) {
      const operand = this.#unary();
      return (event) => negated(operand(event));
    }
    if (this.#take("-")) {
      const operand = this.#unary();
      return (event) => int32(-asInteger(operand(event)));
    }
    return this.#atom();
  }

  #atom(): Expression {
    if (this.#take("(")) {
      const inner = this.#binary();
      this.#require(")");
      return inner;
    }
    if (this.#take("EXISTS")) {
      const name = this.#name("an attribute");
      return (event) => event(name) !== undefined;
    }
    const text = this.#match(STRING);
    if (text) return constant(unquote(text));
    const truth = this.#match(/^(true|false)$/i);
    if (truth) return constant(asBoolean(truth));
    if (this.#peek(1) === "(" && /^\w+$/.test(this.#peek())) return this.#call();
    const name = this.#name("a value");
    return (event) => event(name) ?? fail(`the event has no attribute ${name}`);
  }

  #call(): Expression {
    const name = this.#peek().toUpperCase();
    const [fewest, most, apply] =
      FUNCTIONS[name] ?? this.#expected(`one of the functions ${Object.keys(FUNCTIONS).join(", ")}`);
    this.#at += 2;
    const given = this.#take(")") ? [] : this.#list();
    if (given.length < fewest || given.length > most) fail(`${name} cannot take ${given.length} arguments`);
    return (event) => apply(...given.map((each) => each(event)));
  }

  /** Up to and including the closing bracket. */
  #list(): Expression[] {
    const members = [this.#binary()];
    while (this.#take(",")) members.push(this.#binary());
    this.#require(")");
    return members;
  }

  #name(what: string): string {
    const name = KEYWORD.test(this.#peek()) ? undefined : this.#match(/^[a-z0-9]+$/i);
    return name?.toLowerCase() ?? this.#expected(what);
  }

  #peek(ahead = 0): string {
    return this.#tokens[this.#at + ahead]?.[0] ?? "";
  }

  #match(pattern: RegExp): string | undefined {
    return pattern.test(this.#peek()) ? this.#tokens[this.#at++]?.[0] : undefined;
  }

  #take(word: string): boolean {
    const isNext = this.#peek().toUpperCase() === word;
    if (isNext) this.#at++;
    return isNext;
  }

  #require(word: string): void {
    if (!this.#take(word)) this.#expected(`"${word}"`);
  }

  #expected(what: string): never {
    const token = this.#tokens[this.#at];
    return fail(
      `expected ${what}, got ${token ? `${token[0].slice(0, 40)} at character ${token.index + 1}` : "the end"}`,
    );
  }
}

function constant(value: Value): Expression {
  return () => value;
}

/** Compiles CloudEvents SQL 1.0. Throws a CesqlError that says where the text goes wrong. */
export function compile(text: string): Expression {
  if (text.length > LONGEST) fail(`it is longer than ${LONGEST} characters`);
  if (text.split("(").length - 1 > MOST_BRACKETS) fail(`it opens more than ${MOST_BRACKETS} brackets`);
  return new Parser(text).whole();
}
