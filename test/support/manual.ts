import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const root = join(import.meta.dirname, "../..");

const FENCED = /^( *)(```+|~~~+)(\w*)(.*)\n([\s\S]*?)^\1\2$/gm;

/** Every Markdown file, with its code blocks and the text around them. */
export function readManual() {
  return globSync(["*.md", "{docs,lib,functions,infra,test}/**/*.md"], { cwd: root })
    .sort()
    .map((path) => {
      const text = readFileSync(join(root, path), "utf8");
      const blocks = [...text.matchAll(FENCED)].map(({ 3: language, 4: info, 5: code, index }) => ({
        language,
        code,
        title: /title="(.+)"/.exec(info)?.[1],
        line: text.slice(0, index).split("\n").length,
      }));
      return { path, blocks, prose: text.replace(FENCED, "") };
    });
}

/** The code of a page's first block that has `text` in it. */
export function blockOf(page, text) {
  const { blocks } = readManual().find(({ path }) => path === page);
  return blocks.find(({ code }) => code.includes(text)).code;
}

/** The anchors that GitHub gives to headings. A repeated one gets a number. */
export function anchorsIn(prose) {
  const anchors = new Set();
  for (const [, heading] of prose.matchAll(/^#+ (.+)$/gm)) {
    const slug = heading
      .replace(/\]\(.*?\)/g, "")
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-");
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  return anchors;
}

/** The targets of links, less those with a scheme such as https. */
export function relativeLinksIn(prose) {
  const links = prose.replace(/`[^`\n]*`/g, "").matchAll(/\]\(([^)\s]+)\)|^\[.+\]: (\S+)$/gm);
  return [...links].map(([, inline, defined]) => inline ?? defined).filter((target) => !/^\w+:/.test(target));
}
