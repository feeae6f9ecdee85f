// `npm test`: `levelset test`, but with no path it leaves out the folders that have a script of their own.
import { enableCompileCache } from "node:module";
import { everydayFiles } from "./support/suites.ts";

// The tests start hundreds of Node processes, and each would compile the same sources again.
process.env.NODE_COMPILE_CACHE ??= enableCompileCache().directory ?? "";

const args = process.argv.slice(2);
const files = args.every((arg) => arg.startsWith("-")) ? everydayFiles() : [];
process.argv.splice(2, 0, "test", ...files);
await import("../lib/cli/main.ts");
