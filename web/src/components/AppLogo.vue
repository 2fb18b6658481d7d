<script setup lang="ts">
defineProps<{ animated?: boolean }>();
</script>

<template>
  <svg class="logo" :class="{ animated }" viewBox="0 0 24 24" aria-hidden="true">
    <path d="M2.5 10c3.8-6 5.7 3 9.5-1s5.7-2.5 9.5-2.5" pathLength="10" />
    <path d="M2.5 18c3.8-6 5.7 3 9.5-1s5.7-2.5 9.5-2.5" pathLength="10" />
  </svg>
</template>

<style scoped>
.logo {
  flex: none;
  width: 1.25em;
  height: 1.25em;
  fill: none;
  stroke: var(--accent);
  stroke-linecap: round;
  stroke-width: 2.6;
}
.animated path {
  stroke-dasharray: 8 4;
  animation: dash-offset 1.3s linear infinite;
}
.animated path + path {
  animation-delay: -0.45s;
}
@keyframes dash-offset {
  to {
    stroke-dashoffset: -12;
  }
}
</style>
