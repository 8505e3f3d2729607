// As much of libusb as dv-processing calls, with one stand-in DAVIS346 on the bus. Load it with LD_PRELOAD.
// It shows how the real driver behaves, and says nothing of how a real camera does.
//
// STAND_IN_STATE names a file whose first word sets the camera's state; see `State`.
// STAND_IN_FIRMWARE and STAND_IN_LOGIC set its versions.
#define _GNU_SOURCE
#include <libusb-1.0/libusb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "camera.h"

typedef enum {
  WORKING,
  UNPLUGGED,
  BUSY,    // another program has it
  DARK,    // it sees nothing
  RESET,   // its clock began again when it entered this state
  SILENT,  // it answers requests, but sends no data
  DEAD,    // it answers nothing
} State;
static const char *const STATE_NAMES[] = {"working", "unplugged", "busy", "dark", "reset", "silent", "dead"};

enum { ONE_REGISTER = 0xBF, MANY_REGISTERS = 0xC2, DATA_ENDPOINT = 0x82, MOST_PENDING = 256 };
enum { STATE_POLL_US = 20000, SHORT_PACKET_US = 1000, IDLE_US = 250 };

typedef struct {
  struct libusb_transfer *transfer;
  int64_t submitted_us;
  bool cancelled;
} Pending;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static Pending pending[MOST_PENDING];
static int pending_count;
static State state;
static char the_bus, the_device, the_handle;  // only their addresses matter

static void read_state(void) {
  char word[32] = "";
  FILE *file = getenv("STAND_IN_STATE") ? fopen(getenv("STAND_IN_STATE"), "r") : NULL;
  if (!file)
    return;
  const int words = fscanf(file, "%31s", word);
  fclose(file);
  for (State named = WORKING; words == 1 && named <= DEAD; named++) {
    if (strcmp(word, STATE_NAMES[named]) != 0)
      continue;
    if (named == RESET && state != RESET)
      camera_reset_clock();
    state = named;
  }
}

static uint32_t big_endian(const unsigned char *bytes) {
  return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

static void answer_request(int type, int request, int module, int address, unsigned char *data, int length) {
  if (request == ONE_REGISTER && type & LIBUSB_ENDPOINT_IN) {
    for (int byte = 0; byte < 4; byte++)
      data[byte] = camera_read(module, address) >> (24 - 8 * byte);
  } else if (request == ONE_REGISTER) {
    camera_write(module, address, big_endian(data));
  } else if (request == MANY_REGISTERS) {
    for (unsigned char *entry = data; entry + 6 <= data + length; entry += 6)
      camera_write(entry[0], entry[1], big_endian(entry + 2));
  }
}

// Fills in the transfer, and says whether it is over.
static bool try_to_finish(Pending *entry) {
  static int64_t data_sent_us;
  struct libusb_transfer *transfer = entry->transfer;
  transfer->actual_length = 0;
  transfer->status = LIBUSB_TRANSFER_COMPLETED;
  if (state == UNPLUGGED || entry->cancelled) {
    transfer->status = state == UNPLUGGED ? LIBUSB_TRANSFER_NO_DEVICE : LIBUSB_TRANSFER_CANCELLED;
    return true;
  }
  if (state == DEAD) {
    transfer->status = LIBUSB_TRANSFER_TIMED_OUT;
    return transfer->timeout && host_us() - entry->submitted_us > transfer->timeout * INT64_C(1000);
  }
  if (transfer->type == LIBUSB_TRANSFER_TYPE_CONTROL) {
    const struct libusb_control_setup *setup = libusb_control_transfer_get_setup(transfer);
    answer_request(setup->bmRequestType, setup->bRequest, setup->wValue, setup->wIndex,
                   libusb_control_transfer_get_data(transfer), setup->wLength);
    transfer->actual_length = setup->wLength;
    return true;
  }
  const size_t room = transfer->length / 2, waiting = camera_words_waiting();
  const bool due = waiting >= room || (waiting && host_us() - data_sent_us >= SHORT_PACKET_US);
  if (transfer->endpoint != DATA_ENDPOINT || state == SILENT || !due)
    return false;
  transfer->actual_length = 2 * camera_send((uint16_t *)transfer->buffer, room);
  data_sent_us = host_us();
  return true;
}

static struct libusb_transfer *next_finished(void) {
  struct libusb_transfer *finished = NULL;
  pthread_mutex_lock(&lock);
  for (int at = 0; at < pending_count && !finished; at++) {
    if (!try_to_finish(&pending[at]))
      continue;
    finished = pending[at].transfer;
    memmove(&pending[at], &pending[at + 1], (--pending_count - at) * sizeof *pending);
  }
  pthread_mutex_unlock(&lock);
  return finished;
}

// Transfers

int libusb_handle_events_timeout_completed(libusb_context *bus, struct timeval *timeout, int *completed) {
  static int64_t state_read_us;
  usleep(IDLE_US);
  pthread_mutex_lock(&lock);
  if (host_us() - state_read_us > STATE_POLL_US) {
    state_read_us = host_us();
    read_state();
  }
  camera_run(state == DARK);
  pthread_mutex_unlock(&lock);
  for (struct libusb_transfer *transfer; (transfer = next_finished());) {
    const bool ours_to_free = transfer->flags & LIBUSB_TRANSFER_FREE_TRANSFER;
    transfer->callback(transfer);
    if (ours_to_free)
      libusb_free_transfer(transfer);
  }
  return LIBUSB_SUCCESS;
}

int libusb_handle_events_completed(libusb_context *bus, int *completed) {
  return libusb_handle_events_timeout_completed(bus, NULL, completed);
}

struct libusb_transfer *libusb_alloc_transfer(int packets) { return calloc(1, sizeof(struct libusb_transfer)); }

void libusb_free_transfer(struct libusb_transfer *transfer) {
  if (transfer && transfer->flags & LIBUSB_TRANSFER_FREE_BUFFER)
    free(transfer->buffer);
  free(transfer);
}

int libusb_submit_transfer(struct libusb_transfer *transfer) {
  pthread_mutex_lock(&lock);
  const int outcome = state == UNPLUGGED ? LIBUSB_ERROR_NO_DEVICE : pending_count == MOST_PENDING ? LIBUSB_ERROR_NO_MEM : 0;
  if (outcome == LIBUSB_SUCCESS)
    pending[pending_count++] = (Pending){transfer, host_us(), false};
  pthread_mutex_unlock(&lock);
  return outcome;
}

int libusb_cancel_transfer(struct libusb_transfer *transfer) {
  int outcome = LIBUSB_ERROR_NOT_FOUND;
  pthread_mutex_lock(&lock);
  for (Pending *entry = pending; entry < pending + pending_count; entry++) {
    if (entry->transfer == transfer) {
      entry->cancelled = true;
      outcome = LIBUSB_SUCCESS;
    }
  }
  pthread_mutex_unlock(&lock);
  return outcome;
}

int libusb_control_transfer(libusb_device_handle *handle, uint8_t type, uint8_t request, uint16_t module,
                            uint16_t address, unsigned char *data, uint16_t length, unsigned timeout) {
  if (state == UNPLUGGED)
    return LIBUSB_ERROR_NO_DEVICE;
  pthread_mutex_lock(&lock);
  answer_request(type, request, module, address, data, length);
  pthread_mutex_unlock(&lock);
  return length;
}

// Finding and opening the device

int libusb_init_context(libusb_context **bus, const void *options, int count) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, camera_power_on);
  if (bus)
    *bus = (libusb_context *)&the_bus;
  return LIBUSB_SUCCESS;
}

ssize_t libusb_get_device_list(libusb_context *bus, libusb_device ***list) {
  static libusb_device *devices[2];
  pthread_mutex_lock(&lock);
  read_state();
  devices[0] = state == UNPLUGGED ? NULL : (libusb_device *)&the_device;
  pthread_mutex_unlock(&lock);
  *list = devices;
  return devices[0] != NULL;
}

int libusb_get_device_descriptor(libusb_device *device, struct libusb_device_descriptor *descriptor) {
  *descriptor = (struct libusb_device_descriptor){
      .idVendor = 0x152A, .idProduct = 0x841A, .bcdDevice = setting("STAND_IN_FIRMWARE", 6), .iSerialNumber = 3};
  return LIBUSB_SUCCESS;
}

int libusb_get_string_descriptor_ascii(libusb_device_handle *handle, uint8_t index, unsigned char *text, int room) {
  return snprintf((char *)text, room, "00000001");
}

int libusb_open(libusb_device *device, libusb_device_handle **handle) {
  *handle = (libusb_device_handle *)&the_handle;
  return LIBUSB_SUCCESS;
}

int libusb_claim_interface(libusb_device_handle *handle, int interface) {
  camera_discard();
  return state == BUSY ? LIBUSB_ERROR_BUSY : LIBUSB_SUCCESS;
}

int libusb_get_configuration(libusb_device_handle *handle, int *configuration) {
  *configuration = 1;
  return LIBUSB_SUCCESS;
}

int libusb_get_port_numbers(libusb_device *device, uint8_t *ports, int room) {
  ports[0] = 1;
  return 1;
}

// Calls with nothing to do

libusb_device *libusb_get_device(libusb_device_handle *handle) { return (libusb_device *)&the_device; }
libusb_device *libusb_ref_device(libusb_device *device) { return device; }
uint8_t libusb_get_bus_number(libusb_device *device) { return 1; }
uint8_t libusb_get_device_address(libusb_device *device) { return 2; }
int libusb_get_device_speed(libusb_device *device) { return LIBUSB_SPEED_SUPER; }
int libusb_get_max_packet_size(libusb_device *device, unsigned char endpoint) { return 1024; }
int libusb_set_option(libusb_context *bus, enum libusb_option option, ...) { return LIBUSB_SUCCESS; }
int libusb_set_configuration(libusb_device_handle *handle, int configuration) { return LIBUSB_SUCCESS; }
int libusb_release_interface(libusb_device_handle *handle, int interface) { return LIBUSB_SUCCESS; }
int libusb_clear_halt(libusb_device_handle *handle, unsigned char endpoint) { return LIBUSB_SUCCESS; }
int libusb_endpoint_supports_raw_io(libusb_device_handle *handle, uint8_t endpoint) { return 0; }
int libusb_endpoint_set_raw_io(libusb_device_handle *handle, uint8_t endpoint, int enable) { return LIBUSB_SUCCESS; }
void libusb_free_device_list(libusb_device **list, int unref) {}
void libusb_unref_device(libusb_device *device) {}
void libusb_close(libusb_device_handle *handle) {}
void libusb_exit(libusb_context *bus) {}
