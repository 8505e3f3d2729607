// A stand-in DAVIS346: its registers, and the stream of 16-bit words that it sends. usb.c puts it behind libusb.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int64_t host_us(void);
int setting(const char *variable, int otherwise);

void camera_power_on(void);
void camera_reset_clock(void);
uint32_t camera_read(int module, int address);
void camera_write(int module, int address, uint32_t value);

// Produces all that has happened since the last call. In the dark there are frames and IMU samples, but no events.
void camera_run(bool dark);
size_t camera_words_waiting(void);
size_t camera_send(uint16_t *buffer, size_t most_words);
void camera_discard(void);
