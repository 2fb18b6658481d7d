<script setup lang="ts">
import { computed, useId } from "vue";
import type { ArgField } from "../argsForm.ts";
import { formatValue } from "../format.ts";

const { field } = defineProps<{ field: ArgField }>();
const text = defineModel<string>({ required: true });

const id = useId();
const controlAttributes = computed(() => ({
  id,
  class: "input",
  "aria-describedby": field.hint && `${id}-hint`,
}));
</script>

<template>
  <div class="stack field">
    <label class="label" :for="id">{{ field.label }}</label>
    <select v-if="field.control === 'select'" v-model="text" v-bind="controlAttributes">
      <option v-if="!field.required" value="">Not set</option>
      <option v-for="choice in field.choices" :key="choice" :value="choice">
        {{ formatValue(JSON.parse(choice)) }}
      </option>
    </select>
    <textarea
      v-else-if="field.control === 'textarea' || field.control === 'json'"
      v-model="text"
      v-bind="controlAttributes"
      :class="{ mono: field.control === 'json' }"
      rows="4"
    />
    <input v-else v-model="text" v-bind="controlAttributes" autocomplete="off" />
    <small v-if="field.hint" :id="`${id}-hint`">{{ field.hint }}</small>
  </div>
</template>

<style scoped>
small {
  color: var(--text-muted);
  font-size: 0.75rem;
}
</style>
