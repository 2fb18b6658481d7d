<script lang="ts">
import { computed, defineComponent, h, shallowRef } from "vue";
import CopyButton from "../components/CopyButton.vue";

const highlighter = shallowRef<typeof import("./highlight.ts")>();

/** Grammars can be slow on adversarial input, so longer chunks are not highlighted. */
const MAX_HIGHLIGHT_LENGTH = 12_000;
const MAX_CHUNK_LINES = 150;

const CodeChunk = defineComponent(
  (props: { code: string; language: string }) => () => {
    const activeHighlighter = props.code.length <= MAX_HIGHLIGHT_LENGTH && highlighter.value;
    return h(
      "span",
      { class: "chunk" },
      activeHighlighter ? activeHighlighter.highlightCode(props.code, props.language) : props.code,
    );
  },
  { props: ["code", "language"] },
);
</script>

<script setup lang="ts">
const { code, language = "" } = defineProps<{ code: string; language?: string }>();

/** Long code is split at blank lines, so that streaming re-highlights only the last chunk. */
const chunks = computed(() => {
  const chunks: string[][] = [[]];
  for (const line of code.split(/(?<=\n)/)) {
    const chunk = chunks.at(-1) ?? [];
    chunk.push(line);
    if (chunk.length >= MAX_CHUNK_LINES || (chunk.length >= MAX_CHUNK_LINES / 2 && line === "\n"))
      chunks.push([]);
  }
  return chunks.map((lines) => lines.join(""));
});

// If the highlighter fails to load, the code is rendered as plain text.
import("./highlight.ts").then(
  (module) => (highlighter.value = module),
  () => {},
);
</script>

<template>
  <div class="code-block">
    <div class="toolbar">
      <span>{{ language || "text" }}</span>
      <CopyButton :get-text="() => code" label="Copy code" />
    </div>
    <pre
      tabindex="0"
    ><code><CodeChunk v-for="(chunk, index) in chunks" :key="index" :code="chunk" :language="language" /></code></pre>
  </div>
</template>

<style scoped>
.code-block {
  border: 1px solid var(--border);
  border-radius: var(--radius);
  background: var(--surface);
}
.toolbar {
  display: flex;
  align-items: center;
  justify-content: space-between;
  padding: 2px 4px 2px 14px;
  border-bottom: 1px solid var(--border);
  color: var(--text-muted);
  font: 0.75rem var(--font-mono);
}
pre {
  margin: 0;
  padding: 12px 14px;
  overflow-x: auto;
  font: 0.8125rem/1.65 var(--font-mono);
}
pre code {
  font: inherit;
}
.chunk {
  display: block;
}
:deep(:is(.hljs-keyword, .hljs-name, .hljs-selector-tag, .hljs-deletion)) {
  color: light-dark(#a3285f, #f79ac0);
}
:deep(:is(.hljs-string, .hljs-regexp, .hljs-addition)) {
  color: var(--accent);
}
:deep(:is(.hljs-number, .hljs-literal, .hljs-built_in, .hljs-type, .hljs-variable)) {
  color: var(--warning);
}
:deep(:is(.hljs-title, .hljs-attr, .hljs-attribute, .hljs-meta)) {
  color: light-dark(#1c5bb8, #8fbcff);
}
:deep(.hljs-comment) {
  color: var(--text-muted);
}
</style>
