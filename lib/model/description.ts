import * as z from "zod";
import type { Controller } from "./controller.ts";
import { groupOf } from "./kind.ts";
import type { Operator } from "./operator.ts";
import type { Scope } from "./selector.ts";

/** Where and how an operator runs. */
export interface Installation {
  scope: Scope;
  workQueueUrl?: string | undefined;
  timerQueueUrl?: string | undefined;
}

export interface Described extends Installation {
  operator: Operator;
  /** The names of the consumers' queues. */
  queues?: string[] | undefined;
}

const label = z.string().regex(/^[a-z][-a-z0-9]{0,62}$/);
const match = z.record(z.string(), z.union([z.string(), z.literal(true)])).optional();
const flag = z.boolean().optional();

const describedController = z.object({
  name: label,
  apiVersion: z.string().regex(/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/),
  kind: z.string(),
  plural: z.string().regex(/^[a-z][-a-z0-9]*$/),
  namespaced: z.boolean(),
  /** Present on kinds that get a status. */
  conditions: z.record(z.string(), z.enum(["required", "negative", "informational"])).optional(),
  select: z.object({ labels: match, annotations: match }).optional(),
  finalizer: z.string().optional(),
  pause: z.object({ annotation: z.string(), condition: z.string().optional() }).optional(),
  guestCondition: z.string().optional(),
  claims: flag,
  externalCrd: flag,
  finalizes: flag,
  /** It leaves some objects to other operators. */
  shares: flag,
});

const requirement = z.object({ key: z.string(), values: z.array(z.string()).optional(), negated: z.boolean() });

const description = z.object({
  v: z.literal(1),
  name: label,
  scope: z.object({ namespaces: z.array(z.string()).optional(), selector: z.array(requirement).optional() }),
  workQueueUrl: z.url().optional(),
  timerQueueUrl: z.url().optional(),
  controllers: z.array(describedController),
  queues: z.array(label).optional(),
  chosen: z.array(label).optional(),
});

/** The description of the operator that the relay publishes, so that the CLI works without its source. */
export function formatDescription(operator: Operator, { scope, workQueueUrl, timerQueueUrl }: Installation): string {
  const controllers = operator.controllers.map((controller): z.input<typeof describedController> => {
    const { name, select, finalizer, pause, guestCondition, claims, externalCrd } = controller;
    const { apiVersion, kind, plural, namespaced, definition } = controller.kind;
    return {
      ...{ name, apiVersion, kind, plural, namespaced, conditions: definition?.conditions },
      ...{ select, finalizer, pause, guestCondition, claims, externalCrd },
      finalizes: controller.finalize && true,
      shares: controller.isMine && true,
    };
  });
  const queues = operator.consumers?.map(({ name }) => name);
  const { name, chosen } = operator;
  return JSON.stringify({ v: 1, name, scope, workQueueUrl, timerQueueUrl, controllers, queues, chosen });
}

function noCode(): never {
  throw new Error("This operator is known only from its description, which holds no code.");
}

function controllerStubOf(described: z.output<typeof describedController>): Controller {
  const { apiVersion, kind, plural, namespaced, conditions, finalizes, shares, ...options } = described;
  const definition = conditions && { spec: z.looseObject({}), conditions };
  return {
    ...options,
    kind: { apiVersion, kind, group: groupOf(apiVersion), plural, namespaced, definition },
    reads: [],
    owns: [],
    patches: [],
    patchesStatus: [],
    deletes: [],
    reconcile: noCode,
    finalize: finalizes ? noCode : undefined,
    isMine: shares ? noCode : undefined,
  };
}

/** An outline of the operator, with no schemas and no code. Undefined for a description of another format. */
export function parseDescription(text: string): Described | undefined {
  try {
    const { v: _version, name, controllers, chosen, ...installation } = description.parse(JSON.parse(text));
    return {
      ...installation,
      operator: { name, controllers: controllers.map(controllerStubOf), ...(chosen && { chosen }) },
    };
  } catch {
    return undefined;
  }
}
