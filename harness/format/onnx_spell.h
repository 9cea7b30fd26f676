/* ONNX operators that are read as several others, as PyTorch would run them. */
#pragma once

#include "harness/format/import.h"

/* Appends the node to `list`, or what it stands for. */
oh_status oh_onnx_spell_out(oh_import *im, oh_node *node, oh_nodes *list);
