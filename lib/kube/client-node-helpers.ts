// Takes the place of client-node's generated index where its KubeConfig imports that. See client-node.ts.
export { createConfiguration } from "@kubernetes/client-node/dist/gen/configuration.js";
export { ServerConfiguration } from "@kubernetes/client-node/dist/gen/servers.js";
