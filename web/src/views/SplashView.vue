<script setup lang="ts">
import AppLogo from "../components/AppLogo.vue";

defineProps<{ title: string; loading?: boolean }>();
</script>

<template>
  <main :class="{ loading }">
    <div class="stack" :class="{ card: !loading }">
      <AppLogo class="logo" :animated="loading" />
      <h1 :class="{ 'visually-hidden': loading }">{{ title }}</h1>
      <slot />
    </div>
  </main>
</template>

<style scoped>
main {
  display: grid;
  place-items: center;
  min-height: 100dvh;
  padding: 20px;
}
main:not(.loading) {
  background: url("data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' width='240' height='44'%3E%3Cpath d='M-120 22q60 24 120 0t120 0 120 0 120 0' fill='none' stroke='%236fe3c8' stroke-opacity='.1' stroke-width='1.5'/%3E%3C/svg%3E")
    var(--sidebar-background);
}
.card {
  --gap: 16px;
  width: min(24rem, 100%);
  padding: 32px;
  border-radius: 20px;
  color: var(--text-muted);
}
.logo {
  font-size: 2.25rem;
}
h1 {
  margin-block: -6px -8px;
  color: var(--text);
  font-size: 1.625rem;
  letter-spacing: -0.025em;
}
:slotted(.button) {
  min-height: 44px;
  font-size: 0.9375rem;
}
</style>
