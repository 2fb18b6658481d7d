<script setup lang="ts">
import { computed } from "vue";
import { isExactNumber } from "../client/index.ts";
import { formatValue } from "../format.ts";

const {
  value,
  depth = 0,
  pendingKeys = [],
} = defineProps<{
  value: unknown;
  depth?: number;
  /** Keys that have not been streamed yet, rendered as placeholders. */
  pendingKeys?: string[];
}>();

const entries = computed(() => {
  const isExpandable = typeof value === "object" && value && depth < 5 && !isExactNumber(value);
  return isExpandable
    ? [
        ...new Map([
          ...pendingKeys.map((key) => [key, undefined] as const),
          ...Object.entries(value),
        ]),
      ]
    : [];
});
</script>

<template>
  <span v-if="value === undefined" class="placeholder"
    ><span class="visually-hidden">Not yet known</span></span
  >
  <span v-else-if="!entries.length" class="leaf" :class="{ mono: typeof value !== 'string' }">
    {{ formatValue(value) }}
  </span>
  <ol v-else-if="Array.isArray(value)" role="list">
    <li v-for="[key, item] in entries" :key="key"><DataTree :value="item" :depth="depth + 1" /></li>
  </ol>
  <dl v-else>
    <template v-for="[key, item] in entries" :key="key">
      <dt>{{ formatValue(key) }}</dt>
      <dd><DataTree :value="item" :depth="depth + 1" /></dd>
    </template>
  </dl>
</template>

<style scoped>
dl {
  display: grid;
  grid-template-columns: fit-content(38%) minmax(0, 1fr);
  align-items: baseline;
  gap: 3px 16px;
}
/* Nested lists span the full width on narrow viewports. */
@media (width < 30rem) {
  dd:has(dl) {
    grid-column: 1 / -1;
    padding-left: 12px;
    border-left: 1px solid var(--border);
  }
}
dt {
  min-width: 3.5rem;
  color: var(--text-muted);
  font: 0.75rem/1.5 var(--font-mono);
  overflow-wrap: anywhere;
}
li + li:has(dl) {
  margin-top: 6px;
  padding-top: 6px;
  border-top: 1px dashed var(--border);
}
.leaf {
  font-size: 0.9rem;
  overflow-wrap: anywhere;
  white-space: pre-wrap;
}
.leaf.mono {
  font: 0.8125rem var(--font-mono);
}
.placeholder {
  display: inline-block;
  width: min(10em, 70%);
  height: 0.6em;
  border-radius: 99px;
  background: var(--surface-muted);
}
</style>
