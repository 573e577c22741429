// Every op, written once for all the front ends. docs/reference/numerics.md defines the composites.
#pragma once

#include "ops/activations.h"
#include "ops/control.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linalg.h"
#include "ops/make.h"
#include "ops/normalization.h"
#include "ops/random.h"
#include "ops/reduce.h"
#include "ops/selection.h"
#include "ops/shape.h"
#include "ops/softmax.h"
