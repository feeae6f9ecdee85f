/**
 * V8 optimises a function fully only after thousands of calls, and an idle process loses some of that code again. These
 * have it compile early, once and in small pieces. The last keeps the heap small. The worker inherits them.
 */
export const STANDALONE_NODE_FLAGS = [
  "--no-maglev",
  "--invocation-count-for-turbofan=150",
  "--minimum-invocations-after-ic-update=50",
  "--max-inlined-bytecode-size-cumulative=400",
  "--max-semi-space-size=8",
];
