// The scene is a bright ring that swings to and fro. STAND_IN_EVENTS_PER_TICK sets the event rate.
#include "camera.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { WIDTH = 346, HEIGHT = 260, RING_RADIUS = 20, RING_POINTS = 360, TICK_US = 10 };
enum { IMU_PERIOD_US = 1000, TRIGGER_PERIOD_US = 100000, FRAME_PERIOD_US = 40000 };
enum { COLUMN_US = 20, EXPOSURE_BEGINS_US = 7000, EXPOSURE_ENDS_US = 12000 };

// Registers, by module and address.
enum { MULTIPLEXER = 0, DVS = 1, APS = 2, IMU = 3, EXTERNAL_INPUT = 4, SYSTEM = 6, USB = 9 };
enum { RUN_TIMESTAMPS = 1, RESET_TIMESTAMPS = 2, DVS_RUN = 3, APS_RUN = 4, APS_EXPOSURE = 12, IMU_RUN = 2 };
enum { DETECTOR_RUN = 0, DETECT_RISING = 1, USB_RUN = 0, COLUMNS = 0, ROWS = 1, LOGIC_VERSION = 0 };

// The high bits of a word say what it carries.
enum { ROW = 0x1000, OFF_COLUMN = 0x2000, ON_COLUMN = 0x3000, PIXEL = 0x4000, IMU_BYTE = 0x5000 };
enum { REGION_HIGH = 0x5100, REGION_LOW = 0x5200, IMU_SCALES = 0x53E0, EXPOSURE_PART = 0x6000 };
enum { TIME_WRAP = 0x7001, TIME = 0x8000, TIME_BITS = 15 };
enum { TIME_RESET = 1, RISING_EDGE = 3, IMU_BEGINS = 5, IMU_ENDS = 7, FRAME_BEGINS = 8, FRAME_ENDS = 10 };
enum { RESET_COLUMN = 11, SIGNAL_COLUMN = 12, COLUMN_ENDS = 13, EXPOSURE_BEGINS = 14, EXPOSURE_ENDS = 15 };

enum { QUEUE_WORDS = 1 << 24 };
static uint16_t queue[QUEUE_WORDS];
static size_t produced, sent;

static uint32_t registers[16][256];
static int64_t clock_origin_us, now_us, stamped_us;
static int events_per_tick;
static float ring_x[RING_POINTS], ring_y[RING_POINTS];

int64_t host_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000) + time.tv_nsec / 1000;
}

int setting(const char *variable, int otherwise) {
  const char *text = getenv(variable);
  return text ? atoi(text) : otherwise;
}

static void emit(int word) { queue[produced++ % QUEUE_WORDS] = word; }

// Words that follow belong to this moment.
static void stamp(void) {
  for (; stamped_us >> TIME_BITS < now_us >> TIME_BITS; stamped_us = ((stamped_us >> TIME_BITS) + 1) << TIME_BITS)
    emit(TIME_WRAP);
  if (stamped_us < now_us)
    emit(TIME | (now_us & ((1 << TIME_BITS) - 1)));
  stamped_us = now_us;
}

static void announce(int word) {
  stamp();
  emit(word);
}

void camera_power_on(void) {
  // After the logic's version: the chip, whether it is the master, three clocks in MHz, their correction, the patch.
  const uint32_t system[] = {setting("STAND_IN_LOGIC", 18), 5, 1, 104, 30, 80, 1000, 1};
  for (size_t address = 0; address < sizeof system / sizeof *system; address++)
    registers[SYSTEM][LOGIC_VERSION + address] = system[address];
  registers[DVS][COLUMNS] = registers[APS][COLUMNS] = WIDTH;
  registers[DVS][ROWS] = registers[APS][ROWS] = HEIGHT;
  // What it says that it has: filters and statistics, a global shutter, an IMU and a signal generator.
  const int features[][2] = {{DVS, 10}, {DVS, 30}, {DVS, 40}, {DVS, 50}, {DVS, 60}, {DVS, 80},
                             {APS, 6},  {IMU, 0},  {EXTERNAL_INPUT, 10}, {MULTIPLEXER, 80}};
  for (size_t each = 0; each < sizeof features / sizeof *features; each++)
    registers[features[each][0]][features[each][1]] = 1;

  events_per_tick = setting("STAND_IN_EVENTS_PER_TICK", 4);
  for (int point = 0; point < RING_POINTS; point++) {
    ring_x[point] = cos(2 * M_PI * point / RING_POINTS);
    ring_y[point] = sin(2 * M_PI * point / RING_POINTS);
  }
}

void camera_reset_clock(void) {
  clock_origin_us = host_us();
  now_us = stamped_us = 0;
  emit(TIME_RESET);
}

uint32_t camera_read(int module, int address) { return registers[module % 16][address % 256]; }

void camera_write(int module, int address, uint32_t value) {
  if (module != MULTIPLEXER || address != RESET_TIMESTAMPS)
    registers[module % 16][address % 256] = value;
  else if (value)
    camera_reset_clock();
}

static void emit_ring(void) {
  static uint32_t random = 1;
  const double phase = now_us / 1e6, x = WIDTH / 2 + 90 * sin(phase), y = HEIGHT / 2 + 45 * cos(phase);
  const double heading_x = 2 * cos(phase), heading_y = -sin(phase);
  stamp();
  for (int event = 0; event < events_per_tick; event++) {
    random ^= random << 13, random ^= random >> 17, random ^= random << 5;
    const int point = random % RING_POINTS;
    const bool leading = ring_x[point] * heading_x + ring_y[point] * heading_y > 0;
    emit(ROW | (int)(y + RING_RADIUS * ring_y[point]));
    emit((leading ? ON_COLUMN : OFF_COLUMN) | (int)(x + RING_RADIUS * ring_x[point]));
  }
}

static void emit_imu_sample(void) {
  announce(IMU_BEGINS);
  emit(IMU_SCALES);
  for (int byte = 0; byte < 14; byte++)  // seven readings of two bytes each
    emit(IMU_BYTE | (byte % 2));
  announce(IMU_ENDS);
}

static void emit_column(int kind, int level) {
  emit(kind);
  for (int row = 0; row < HEIGHT; row++)
    emit(PIXEL | level);
  emit(COLUMN_ENDS);
}

// A frame is read twice, a column at a time: its reset levels before the exposure, and its signal after it.
static void continue_frame(int64_t age_us) {
  static bool under_way;
  const int64_t readout_us = WIDTH * COLUMN_US, since_exposure_us = age_us - EXPOSURE_ENDS_US;
  if (age_us == 0 && (under_way = registers[APS][APS_RUN])) {
    announce(FRAME_BEGINS);
    const int corners[] = {0, 0, WIDTH - 1, HEIGHT - 1};
    for (int corner = 0; corner < 4; corner++) {
      emit(REGION_HIGH | corners[corner] >> 8);
      emit(REGION_LOW | (corners[corner] & 0xFF));
    }
    for (int shift = 0; shift < 30; shift += 10)
      emit(EXPOSURE_PART | (registers[APS][APS_EXPOSURE] >> shift & 0x3FF));
  } else if (!under_way || age_us % COLUMN_US) {
    return;
  } else if (age_us <= readout_us) {
    emit_column(RESET_COLUMN, 900);
  } else if (age_us == EXPOSURE_BEGINS_US || age_us == EXPOSURE_ENDS_US) {
    announce(age_us == EXPOSURE_BEGINS_US ? EXPOSURE_BEGINS : EXPOSURE_ENDS);
  } else if (since_exposure_us > 0 && since_exposure_us <= readout_us) {
    emit_column(SIGNAL_COLUMN, 500);
  } else if (since_exposure_us > readout_us) {
    announce(FRAME_ENDS);
    under_way = false;
  }
}

void camera_run(bool dark) {
  const int64_t until_us = (host_us() - clock_origin_us) / TICK_US * TICK_US;
  if (!registers[MULTIPLEXER][RUN_TIMESTAMPS] || !registers[USB][USB_RUN])
    now_us = until_us;
  while (now_us < until_us) {
    now_us += TICK_US;
    if (camera_words_waiting() > QUEUE_WORDS / 2)  // as on the camera, what USB does not fetch is lost
      continue;
    if (registers[DVS][DVS_RUN] && !dark)
      emit_ring();
    if (registers[IMU][IMU_RUN] && now_us % IMU_PERIOD_US == 0)
      emit_imu_sample();
    const bool detecting = registers[EXTERNAL_INPUT][DETECTOR_RUN] && registers[EXTERNAL_INPUT][DETECT_RISING];
    if (detecting && now_us % TRIGGER_PERIOD_US == 0)
      announce(RISING_EDGE);
    continue_frame(now_us % FRAME_PERIOD_US);
  }
}

size_t camera_words_waiting(void) { return produced - sent; }

size_t camera_send(uint16_t *buffer, size_t most_words) {
  size_t count = 0;
  while (count < most_words && sent < produced)
    buffer[count++] = queue[sent++ % QUEUE_WORDS];
  return count;
}

void camera_discard(void) { sent = produced; }
