// This header includes the file formats, images, data sets and loaders. Any thread may call the functions;
// each class states its thread safety. A failed read or write throws an `Error` that names the file.
#pragma once

#include <sluice/io/array_loader.h>
#include <sluice/io/arrays.h>
#include <sluice/io/chat_template.h>
#include <sluice/io/checkpoint.h>
#include <sluice/io/cifar.h>
#include <sluice/io/csv.h>
#include <sluice/io/dataset.h>
#include <sluice/io/file_kind.h>
#include <sluice/io/folder.h>
#include <sluice/io/generation.h>
#include <sluice/io/image.h>
#include <sluice/io/loader.h>
#include <sluice/io/model.h>
#include <sluice/io/mxnet.h>
#include <sluice/io/onnx.h>
#include <sluice/io/preprocessing.h>
#include <sluice/io/recordio.h>
#include <sluice/io/serving.h>
#include <sluice/io/tokenizer.h>
#include <sluice/io/transformer.h>
#include <sluice/io/weights.h>
