import { ref, watchEffect } from "vue";

export const theme = ref(localStorage.getItem("rillet:theme") ?? "system");

watchEffect(() => {
  document.documentElement.dataset.theme = theme.value;
  localStorage.setItem("rillet:theme", theme.value);
});
