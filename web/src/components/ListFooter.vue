<script setup lang="ts">
import type { PaginatedList } from "../composables/usePagination.ts";
import ErrorNotice from "./ErrorNotice.vue";

defineProps<{ list: PaginatedList<unknown> }>();
</script>

<template>
  <ErrorNotice v-if="list.problem" :problem="list.problem">
    <button class="button" @click="list.reload()">Try again</button>
  </ErrorNotice>
  <p v-else-if="!list.loaded" class="text-muted">Loading…</p>
  <button
    v-else-if="list.cursor"
    class="button ghost"
    :aria-disabled="list.loading"
    @click="list.loadMore()"
  >
    Show more
  </button>
  <slot v-else-if="!list.items.length" />
</template>
