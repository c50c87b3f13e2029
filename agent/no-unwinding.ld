/* A panic aborts, so the tables for unwinding, a tenth of the program, are never read. */
SECTIONS
{
  /DISCARD/ : { *(.eh_frame) *(.gcc_except_table .gcc_except_table.*) }
}
INSERT AFTER .comment;
