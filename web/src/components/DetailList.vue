<script setup lang="ts">
import DataTree from "./DataTree.vue";

/** Each non-null value is rendered under its key. */
defineProps<{ details: Record<string, unknown> }>();
</script>

<template>
  <div class="detail-list" tabindex="0">
    <template v-for="(value, name) in details" :key="name">
      <div v-if="value != null" class="stack">
        <p class="label">{{ name }}</p>
        <DataTree :value="value" />
      </div>
    </template>
  </div>
</template>

<style scoped>
.detail-list {
  position: relative;
  max-height: 30rem;
  overflow-y: auto;
}
.stack {
  --gap: 2px;
  padding: 9px 14px 10px;
}
.stack + .stack {
  border-top: 1px solid var(--border);
}
</style>
