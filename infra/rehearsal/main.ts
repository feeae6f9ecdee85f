// What `levelset rehearse` runs. It is a process of its own, since it replaces its whole environment.
import { exitWithError } from "../../lib/dev/errors.ts";
import { withPackages } from "../../lib/dev/on-demand.ts";

await withPackages("aws", () => import("./rehearse.ts"))
  .then(({ rehearse }) => rehearse(process.argv.slice(2)))
  .catch(exitWithError);
// A step that was cut short may still be waiting for something.
process.exit();
