/* A read-only segment after all the others, which mindc can lengthen to hold a model. */
SECTIONS {
  . = ALIGN(CONSTANT(MAXPAGESIZE)) + CONSTANT(MAXPAGESIZE);
  .mind_model : ALIGN(CONSTANT(MAXPAGESIZE)) { KEEP(*(.mind_model)) }
} INSERT AFTER .bss;
