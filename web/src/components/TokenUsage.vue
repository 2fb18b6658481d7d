<script setup lang="ts">
import type { Usage } from "../client/index.ts";

defineProps<{ usage?: Usage }>();

const formatCount = new Intl.NumberFormat().format;
</script>

<template>
  <p v-if="usage?.total_tokens">
    {{ formatCount(usage.total_tokens) }} tokens · {{ formatCount(usage.input_tokens) }} in,
    {{ formatCount(usage.output_tokens) }} out
  </p>
</template>

<style scoped>
p {
  color: var(--text-muted);
  font-size: 0.75rem;
}
</style>
