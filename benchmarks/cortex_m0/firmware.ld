/* An image of predict and all that it uses. The emulator calls its first byte. */
ENTRY(predict)
SECTIONS
{
    .text 0x1000 : { *(.text.predict) *(.text*) *(.rodata*) }
    .data : { *(.data*) *(.bss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
ASSERT(SIZEOF(.data) == 0, "The source has static variables, which nothing would initialise.")
