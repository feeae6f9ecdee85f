import { Lambda } from "@aws-sdk/client-lambda";
import type { Template } from "../template.ts";
import { type Target, unlessDenied } from "./target.ts";

/**
 * Limits the cost of calls to a public URL, and keeps them from using the concurrency that the reconcile function
 * needs.
 */
const URL_CONCURRENCY = 20;
/** Lambda refuses a reservation that would leave less than this for all other functions. */
const KEPT_UNRESERVED = 100;

function reservedIn(template: Template | undefined): number {
  const amounts = Object.values(template?.Resources ?? {}).map((each) => each.Properties?.ReservedConcurrentExecutions);
  return amounts.reduce<number>((sum, amount) => sum + (Number(amount) || 0), 0);
}

/** Reserves concurrency for the `uncapped` functions where the account's quota has room. A new account's has none. */
export async function reserveConcurrency(
  target: Target,
  template: Template,
  { uncapped, deployed }: { uncapped: readonly string[]; deployed: Template | undefined },
): Promise<void> {
  const functions = uncapped.map((id) => template.Resources[id]?.Properties).filter((each) => each !== undefined);
  const [chosen, held] = [reservedIn(template), reservedIn(deployed)];
  const wanted = chosen + functions.length * URL_CONCURRENCY;
  const asking = wanted > held && new Lambda(target.aws).getAccountSettings({});
  const settings = asking ? await unlessDenied(target, "lambda:GetAccountSettings", asking) : undefined;
  const { UnreservedConcurrentExecutions: free = 0, ConcurrentExecutions: quota } = settings?.AccountLimit ?? {};
  const room = held + Math.max(0, free - KEPT_UNRESERVED);
  if (settings && chosen > room) {
    throw new Error(
      `serverless.yml reserves a concurrency of ${chosen}, and the account's Lambda quota of ${quota} has room for ${room}. Raise the quota, or lower reservedConcurrency.`,
    );
  }
  let left = room - chosen;
  for (const properties of functions) {
    const fits = left >= URL_CONCURRENCY;
    left -= URL_CONCURRENCY;
    if (fits) properties.ReservedConcurrentExecutions = URL_CONCURRENCY;
    target.log.notice(
      fits
        ? `The URL of ${properties.FunctionName} takes at most ${URL_CONCURRENCY * 10} requests a second. Its reservedConcurrency changes that.`
        : `The account's Lambda quota has no room to reserve concurrency for ${properties.FunctionName}, so its URL shares the quota with all other functions.`,
    );
  }
}
