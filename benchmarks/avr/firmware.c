/* Runs on the chip. The simulator feeds GPIOR0, starts its clock at GPIOR1 and reads GPIOR2. */
#include <avr/io.h>

int predict(const void *row);

int main(void)
{
    static unsigned char row[ROW_BYTES];
    for (;;) {
        for (unsigned i = 0; i < sizeof row; i++) row[i] = GPIOR0;
        GPIOR1 = 0;
        GPIOR2 = (unsigned char)predict(row);
    }
}
