<script setup lang="ts">
import type { Component } from "vue";

defineProps<{ icon: Component; variant?: string; spin?: boolean }>();
</script>

<template>
  <div class="timeline-item">
    <span class="marker" :class="variant"><component :is="icon" :class="{ spin }" /></span>
    <div class="content"><slot /></div>
  </div>
</template>

<style scoped>
/* Consecutive items are joined by a wavy connector line. */
.timeline-item {
  --marker-size: 28px;
  position: relative;
  display: grid;
  grid-template-columns: var(--marker-size) minmax(0, 1fr);
  column-gap: clamp(8px, 2vw, 14px);
}
.timeline-item:has(+ .timeline-item) {
  padding-bottom: 12px;
}
.timeline-item:has(+ .timeline-item)::before {
  position: absolute;
  inset: 22px auto -22px calc(var(--marker-size) / 2 - 4px);
  width: 8px;
  background: var(--accent-muted);
  content: "";
  mask: url("data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' width='8' height='24'%3E%3Cpath d='M4-12q-4 6 0 12t0 12 0 12 0 12' fill='none' stroke='%23000' stroke-width='1.5'/%3E%3C/svg%3E")
    repeat-y;
}
.marker {
  position: relative;
  display: grid;
  place-items: center;
  height: var(--marker-size);
  margin-top: 8px;
  border-radius: 50%;
  background: var(--surface-muted);
  box-shadow: 0 0 0 3px var(--timeline-background, var(--background));
  color: var(--text-muted);
  font-size: 0.8125rem;
}
.success {
  background: var(--accent-background);
  color: var(--accent);
}
.warning {
  background: var(--warning-background);
  color: var(--warning);
}
.error {
  background: var(--error-background);
  color: var(--error);
}
.content {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  align-items: center;
  min-height: 44px;
}
</style>
