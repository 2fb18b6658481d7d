<script setup lang="ts">
defineProps<{ title: string; badge: string }>();
</script>

<template>
  <div class="card pending-input">
    <div class="card-header row">
      <h3>{{ title }}</h3>
      <span class="badge warning">{{ badge }}</span>
    </div>
    <div class="card-body stack"><slot /></div>
  </div>
</template>

<style scoped>
.pending-input {
  overflow: hidden;
  border-color: var(--warning-border);
  box-shadow: var(--shadow);
}
.card-header {
  justify-content: space-between;
  min-height: 42px;
  padding: 6px 5px 6px 14px;
  background: var(--warning-background);
}
h3 {
  font-size: 0.9rem;
  overflow-wrap: anywhere;
}
.card-body {
  padding: 14px;
}
</style>
