/* Ordering against a device. C11's fences order only among processors. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#define barrier_to_device() __asm__ volatile("" ::: "memory")
#define barrier_from_device() __asm__ volatile("lfence" ::: "memory")
#define barrier_mmio() __asm__ volatile("sfence" ::: "memory")
#elif defined(__aarch64__)
#define barrier_to_device() __asm__ volatile("dmb oshst" ::: "memory")
#define barrier_from_device() __asm__ volatile("dmb oshld" ::: "memory")
#define barrier_mmio() __asm__ volatile("dsb st" ::: "memory")
#endif

/* The device sees this after all earlier stores, and before any that another thread then makes. */
static inline void mmio_write64(uint8_t *address, uint64_t bytes)
{
	barrier_mmio();
	*(volatile uint64_t *)(void *)address = bytes;
	barrier_mmio();
}
