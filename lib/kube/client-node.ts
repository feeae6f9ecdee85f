import { registerHooks } from "node:module";

// KubeConfig imports client-node's 16 MB of generated clients for the sake of two helpers. Loading only those saves each
// command and local process a quarter of a second. A bundle has had the same done to it.

const HELPERS = import.meta.url.replace(/client-node(?=\.[jt]s$)/, "client-node-helpers");

const hooks = process.env.LEVELSET_PACKAGED
  ? undefined
  : registerHooks({
      resolve(specifier, context, next) {
        const isIndex = specifier === "./gen/index.js" && context.parentURL?.endsWith("/client-node/dist/config.js");
        return next(isIndex ? HELPERS : specifier, context);
      },
    });

export const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js").finally(() => hooks?.deregister());
export type KubeConfig = InstanceType<typeof KubeConfig>;
