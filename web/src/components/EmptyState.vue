<script setup lang="ts">
import type { Component } from "vue";

defineProps<{ icon: Component; title: string }>();
</script>

<template>
  <div class="empty">
    <span class="icon"><component :is="icon" /></span>
    <strong>{{ title }}</strong>
    <p class="text-muted"><slot /></p>
  </div>
</template>

<style scoped>
.empty {
  display: grid;
  justify-items: center;
  gap: 4px;
  padding: 56px 16px;
  text-align: center;
}
.icon {
  display: grid;
  margin-bottom: 10px;
  padding: 14px;
  border-radius: 50%;
  background: var(--accent-background);
  color: var(--accent);
  font-size: 1.25rem;
}
strong {
  font-weight: 600;
}
p {
  max-width: 22rem;
}
</style>
