/* Adds defmt's table of messages to the linker's own script. It is not loaded. Id 0 is reserved. */
EXTERN(_defmt_acquire _defmt_release)
BUILD_ID_NOTE = ADDR(.note.gnu.build-id);
SECTIONS
{
  .defmt 0 (INFO) :
  {
    . = 1;
    *(.defmt.prim.*)
    *(.defmt.*)
    KEEP(*(.defmt.end .defmt.end.*))
  }
}
INSERT AFTER .comment;
