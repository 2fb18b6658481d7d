/** Syntax highlighting, loaded lazily by the first code block. */

import bash from "highlight.js/lib/languages/bash";
import css from "highlight.js/lib/languages/css";
import diff from "highlight.js/lib/languages/diff";
import go from "highlight.js/lib/languages/go";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import { h, type VNode } from "vue";

const lowlight = createLowlight({
  bash,
  css,
  diff,
  go,
  java,
  javascript,
  json,
  python,
  rust,
  sql,
  typescript,
  xml,
  yaml,
});

type SyntaxNode = ReturnType<typeof lowlight.highlight>["children"][number];

export function highlightCode(code: string, language: string): (VNode | string)[] {
  return lowlight.registered(language)
    ? lowlight.highlight(language, code).children.map(renderNode)
    : [code];
}

function renderNode(node: SyntaxNode): VNode | string {
  if (node.type !== "element") return "value" in node ? node.value : "";
  return h("span", { class: node.properties.className }, node.children.map(renderNode));
}
