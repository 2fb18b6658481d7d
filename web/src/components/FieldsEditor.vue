<script setup lang="ts">
import { Plus, X } from "@lucide/vue";
import { nextTick, useTemplateRef } from "vue";
import type { ExtractionField } from "../client/index.ts";

const fields = defineModel<ExtractionField[]>({ required: true });

const FIELD_TYPES = ["string", "number", "integer", "boolean"];
const root = useTemplateRef("root");

async function addField() {
  fields.value = [...fields.value, { name: "", type: "string", description: "" }];
  await nextTick();
  root.value?.querySelector<HTMLElement>(".field-row:last-of-type input")?.focus();
}
</script>

<template>
  <div ref="root" class="stack">
    <div v-for="(field, index) in fields" :key="index" class="field-row">
      <input
        v-model="field.name"
        class="input"
        :aria-label="`Name of field ${index + 1}`"
        placeholder="Name"
        autocapitalize="off"
      />
      <select v-model="field.type" class="input" :aria-label="`Type of field ${index + 1}`">
        <option v-for="type in FIELD_TYPES" :key="type">{{ type }}</option>
      </select>
      <input
        v-model="field.description"
        class="input description"
        :aria-label="`Description of field ${index + 1}`"
        placeholder="Description"
      />
      <button
        type="button"
        class="icon-button"
        :aria-label="`Remove field ${index + 1}`"
        @click="fields = fields.toSpliced(index, 1)"
      >
        <X />
      </button>
    </div>
    <button type="button" class="button ghost" @click="addField"><Plus />Add a field</button>
  </div>
</template>

<style scoped>
.stack {
  --gap: 8px;
  container-type: inline-size;
}
.field-row {
  display: grid;
  grid-template-columns: 1fr 6.25rem 1.5fr auto;
  gap: 6px;
}
.ghost {
  justify-self: start;
}
@container (width < 26rem) {
  .field-row {
    grid-template-columns: 1fr 6.5rem auto;
    margin-bottom: 8px;
  }
  .description {
    grid-area: 2 / 1 / auto / 3;
  }
}
</style>
