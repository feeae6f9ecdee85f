import * as z from "zod";

const word = z.string().min(1);

/** There is no inline form: anyone who may describe a Lambda function can read its variables. */
const source = z.union(
  [z.strictObject({ secret: word, namespace: word, key: word }), z.strictObject({ file: word })],
  'expected {"secret": NAME, "namespace": NAMESPACE, "key": KEY} or {"file": PATH}',
);

const server = z
  .string()
  .regex(/^([\w.-]+|\[[\da-f:.]+\]):\d+$/i, { error: "expected host:port", abort: true })
  .refine((address) => URL.canParse(`kafka://${address}`), "expected a port up to 65535");

const cluster = z
  .strictObject({
    bootstrapServers: z
      .string("expected host:port, or several with commas between them")
      .transform((text) => text.split(",").map((address) => address.trim()))
      .pipe(z.array(server)),
    namespaces: z
      .array(z.string().regex(/^(\*|[a-z0-9][-a-z0-9]*)$/, 'expected the name of a namespace, or "*"'), {
        error: 'expected a list of namespaces, or ["*"] for all',
      })
      .min(1),
    label: word.optional(),
    tls: z
      .strictObject({ ca: source.optional(), cert: source.optional(), key: source.optional() })
      .refine(({ cert, key }) => !cert === !key, "cert and key go together")
      .optional(),
    sasl: z
      .discriminatedUnion("mechanism", [
        z.strictObject({
          mechanism: z.enum(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]),
          username: word,
          password: source,
        }),
        z.strictObject({
          mechanism: z.literal("AWS_MSK_IAM"),
          region: z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, "expected a region such as eu-west-1"),
        }),
      ])
      .optional(),
    alterableConfig: z.array(word).optional(),
  })
  .refine(({ tls, sasl }) => tls || sasl?.mechanism !== "AWS_MSK_IAM", 'AWS_MSK_IAM needs TLS. Add "tls": {}');

export type Source = z.output<typeof source>;
export type Cluster = z.output<typeof cluster> & { name: string; label: string };
export type Clusters = readonly Cluster[];

const json = z.string().transform((text, ctx): unknown => {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message quotes the text, where someone may have put a password.
    ctx.addIssue('expected JSON such as {"my-cluster": {"bootstrapServers": "kafka:9092", "namespaces": ["*"]}}');
    return z.NEVER;
  }
});

const clusters = z.record(z.string(), cluster).transform((given, ctx): Clusters => {
  const named = Object.entries(given).map(([name, each]) => ({ ...each, name, label: each.label ?? name }));
  for (const { name, label, namespaces, bootstrapServers } of named) {
    for (const text of new Set([name, label])) {
      if (!/^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i.test(text)) ctx.addIssue(`"${text}" cannot be the value of a label`);
    }
    const overlapping = named.find(
      (other) => other.label === label && other.namespaces.some((each) => namespaces.includes(each)),
    );
    if (overlapping && overlapping.name !== name) {
      ctx.addIssue(
        `${overlapping.name} and ${name} share the label ${label} and a namespace. List that namespace in one of them`,
      );
    }
    const first = named.find((other) => other.bootstrapServers.some((each) => bootstrapServers.includes(each)));
    if (first && first.name !== name) {
      ctx.addIssue(`${first.name} and ${name} share a server, so a topic could get two owners. Keep one of them`);
    }
  }
  return named;
});

export const settings = z.object({ KAFKA_CLUSTERS: json.pipe(clusters).prefault("{}") });
