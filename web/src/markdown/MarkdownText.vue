<script setup lang="ts">
import { defineComponent, nextTick, onScopeDispose, shallowRef, watch } from "vue";
import { createIncrementalParser, parseBlocks, type Block } from "./blocks.ts";
import CodeBlock from "./CodeBlock.vue";
import { renderTokens } from "./render.ts";

const { text, streaming } = defineProps<{ text: string; streaming?: boolean }>();

/** A separate component, so that Vue skips blocks whose token array is unchanged. */
const BlockView = defineComponent(
  (props: { block: Block }) => () => renderTokens(props.block, CodeBlock),
  {
    props: ["block"],
  },
);

const parseIncrementally = createIncrementalParser();
// Link reference definitions can be anywhere, so resolving them requires a full parse.
const parseText = () =>
  !streaming && text.includes("]:") ? parseBlocks(text) : parseIncrementally(text);
const blocks = shallowRef(parseText());
let timer: ReturnType<typeof setTimeout> | undefined;
let renderDelayMs = 0;

/** Renders at most 30 times a second, with a delay of four times the last render's duration. */
function updateBlocks() {
  const startTime = performance.now();
  timer = undefined;
  blocks.value = parseText();
  void nextTick(() => (renderDelayMs = 4 * (performance.now() - startTime)));
}

watch([() => text, () => streaming], () => {
  if (streaming) timer ??= setTimeout(updateBlocks, Math.max(renderDelayMs, 33));
  else {
    clearTimeout(timer);
    updateBlocks();
  }
});
onScopeDispose(() => clearTimeout(timer));
</script>

<template>
  <div class="prose" dir="auto">
    <BlockView v-for="(tokens, index) in blocks" :key="index" :block="tokens" />
  </div>
</template>
