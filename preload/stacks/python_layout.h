/* Where CPython keeps what a stack needs, by version. tests/full/frameworks/test_python_versions.py
 * checks each row against that version's headers. Offsets are bytes, for 64-bit builds with the
 * GIL. */
#ifndef VRAMCAP_PYTHON_LAYOUT_H
#define VRAMCAP_PYTHON_LAYOUT_H

enum {
    PYTHON_ABSENT = -1,
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16, /* of a str, and of bytes */
    PYTHON_OBJECT_HASH = 24,   /* of the same; all ones until it is needed */
    PYTHON_STR_STATE = 32,
    PYTHON_BYTES_DATA = 32,
    PYTHON_FIRST_WITH_FULL_NAME = 11,
    PYTHON_NAME_TO_FULL_NAME = 8,  /* in a code object */
    PYTHON_FIRST_HIDDEN_OWNER = 3, /* frames of the interpreter's own, from 3.12 */
};

struct python_layout {
    short minor;
    short thread_frame;
    short cframe_frame;
    short frame_previous;
    short frame_code;
    short frame_instruction; /* an index if code_bytecode is absent, else a pointer */
    short frame_owner;
    short code_file;
    short code_name;
    short code_first_line;
    short code_line_table;
    short code_bytecode;
    short ascii_data;
    short unicode_data;
};

static const struct python_layout python_layouts[] = {
    {9, 24, PYTHON_ABSENT, 24, 32, 104, PYTHON_ABSENT, 104, 112, 40, 120, PYTHON_ABSENT, 48, 72},
    {10, 24, PYTHON_ABSENT, 24, 32, 96, PYTHON_ABSENT, 104, 112, 40, 120, PYTHON_ABSENT, 48, 72},
    {11, 56, 8, 48, 32, 56, 69, 112, 120, 72, 136, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 70, 112, 120, 68, 136, 192, 40, 56},
    {13, 72, PYTHON_ABSENT, 8, 0, 56, 70, 112, 120, 68, 136, 200, 40, 56},
    {14, 72, PYTHON_ABSENT, 8, 0, 56, 74, 112, 120, 68, 136, 208, 40, 56},
};

#endif
