/* A panic aborts, so the tables for unwinding, a tenth of the program, are never read. */
SECTIONS
{
  /DISCARD/ : {
    *(.eh_frame .gcc_except_table .gcc_except_table.*)
    *(.text.rust_eh_personality .rodata.rust_eh_personality .data.DW.ref.rust_eh_personality)
  }
}
INSERT AFTER .comment;
