// `npm test`: `levelset test`, but with no path it leaves out the folders that have a script of their own.
import { enableCompileCache } from "node:module";
import { everydayFiles, separateFolders } from "./support/suites.ts";

// The tests start hundreds of Node processes, and each would compile the same sources again.
process.env.NODE_COMPILE_CACHE ??= enableCompileCache().directory ?? "";

const args = process.argv.slice(2);
const paths = args.filter((arg) => !arg.startsWith("-"));
const files = paths.length === 0 ? everydayFiles() : [];
// Everyday files spend much of their time waiting, and each runs at most one control plane at a time.
const isSeparate = args.some((arg) => separateFolders.some((folder) => arg.includes(`test/${folder}`)));
// Unit tests run no control plane, so more of them can wait side by side.
const isUnit = paths.length > 0 && paths.every((path) => path.includes("test/unit"));
process.argv.splice(2, 0, "test", ...(isSeparate ? [] : [`--test-concurrency=${isUnit ? 6 : 3}`]), ...files);
await import("../lib/cli/main.ts");
