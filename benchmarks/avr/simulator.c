/* simulator MCU FIRMWARE ROWS RESULTS: writes each row's answer and cycles as two int32. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <sim_avr.h>
#include <sim_io.h>

enum { GPIOR0 = 0x3e, GPIOR1 = 0x4a, GPIOR2 = 0x4b, MOST_CYCLES = 100000000 };

static FILE *rows, *results;
static avr_cycle_count_t started;

static uint8_t next_byte(avr_t *avr, avr_io_addr_t address, void *unused)
{
    const int byte = getc(rows);
    if (byte == EOF) exit(0);
    return byte;
}

static void start(avr_t *avr, avr_io_addr_t address, uint8_t value, void *unused)
{
    started = avr->cycle;
}

static void finish(avr_t *avr, avr_io_addr_t address, uint8_t answer, void *unused)
{
    const int32_t result[2] = {(int8_t)answer, avr->cycle - started};
    fwrite(result, sizeof result, 1, results);
}

int main(int argc, char **argv)
{
    avr_t *avr = avr_make_mcu_by_name(argv[1]);
    avr_init(avr);
    avr->codeend = fread(avr->flash, 1, avr->flashend + 1, fopen(argv[2], "rb"));
    rows = fopen(argv[3], "rb");
    results = fopen(argv[4], "wb");
    avr_register_io_read(avr, GPIOR0, next_byte, NULL);
    avr_register_io_write(avr, GPIOR1, start, NULL);
    avr_register_io_write(avr, GPIOR2, finish, NULL);
    while (avr_run(avr) == cpu_Running && avr->cycle - started < MOST_CYCLES) {}
    fputs("The chip crashed or hung.\n", stderr);
    return 1;
}
