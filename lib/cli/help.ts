/** The examples at the end of a command's help, from a map of description to command line. */
export function examples(commandLines: Readonly<Record<string, string>>): string {
  const entries = Object.entries(commandLines).map(([purpose, line]) => `  # ${purpose}\n  ${line}`);
  return `\nExamples:\n${entries.join("\n\n")}`;
}
