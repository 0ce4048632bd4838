// A QEMU plugin that prints how many instructions a program of one thread has run. arm.py builds it.
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

// Distributions leave out QEMU's header. These are of version 1 of the interface, which QEMU 6.0 to 8.2 have.
struct block;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*translated)(uint64_t, struct block*));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block* block, int operation, void* counter, uint64_t amount);
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*ended)(uint64_t, void*), void* argument);
size_t qemu_plugin_tb_n_insns(const struct block* block);
enum { ADD };

int qemu_plugin_version = 1;

static uint64_t count;

static void translated(uint64_t plugin, struct block* block) {
  qemu_plugin_register_vcpu_tb_exec_inline(block, ADD, &count, qemu_plugin_tb_n_insns(block));
}

static void ended(uint64_t plugin, void* argument) { fprintf(stderr, "\n%" PRIu64 "\n", count); }

int qemu_plugin_install(uint64_t plugin, const void* about, int argc, char** argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, translated);
  qemu_plugin_register_atexit_cb(plugin, ended, NULL);
  return 0;
}
