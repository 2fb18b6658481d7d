<script setup lang="ts">
import { Check, Copy, X } from "@lucide/vue";
import { ref } from "vue";

const { getText } = defineProps<{ getText: () => string; label: string }>();
const statusMessage = ref<"Copied" | "Could not copy">();

async function copyText() {
  try {
    await navigator.clipboard.writeText(getText());
    statusMessage.value = "Copied";
  } catch {
    statusMessage.value = "Could not copy";
  }
  setTimeout(() => (statusMessage.value = undefined), 1600);
}
</script>

<template>
  <button type="button" class="icon-button" :title="statusMessage ?? label" @click="copyText">
    <component :is="!statusMessage ? Copy : statusMessage === 'Copied' ? Check : X" />
    <span class="visually-hidden" aria-live="polite">{{ statusMessage ?? label }}</span>
  </button>
</template>
