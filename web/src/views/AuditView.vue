<script setup lang="ts">
import AuditTrail from "../components/AuditTrail.vue";
import ViewHeader from "../components/ViewHeader.vue";
</script>

<template>
  <ViewHeader title="Audit log" />
  <section class="scroll-area" tabindex="0" aria-label="Decisions">
    <div class="column stack">
      <p class="text-muted">Every user's decisions, those in deleted threads included.</p>
      <AuditTrail />
    </div>
  </section>
</template>

<style scoped>
.column {
  padding-block: 24px;
}
</style>
