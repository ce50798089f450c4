#include <sluice/io/csv.h>

#include <cmath>

#include "tests/io/support.h"

namespace sluice::io::testing::csv_test {
namespace {

using Doubles = std::vector<double>;
using Texts = std::vector<std::string>;

class Csv {
 protected:
  Table read(std::string_view text, const CsvOptions& options = {}) {
    return read_csv(folder.write("mes données.csv", bytes(text)), options);
  }
  Doubles numbers(std::string_view text, const CsvOptions& options = {}) {
    return read(text, options).to_array({.dtype = DType::float64}).to_vector<double>();
  }

  Scratch folder;
};

TEST_CASE_METHOD(Csv, "a table is the same however it was saved") {
  const std::string text =
      GENERATE("größe,n,kind\n1.5,-2,\"a, b\"\n1234.25,30,007\n",
               "\xEF\xBB\xBFgröße,n,kind\r\n\r\n1.5,-2,\"a, b\"\r\n \r\n1234.25,30,007",
               "größe\tn\tkind\r1.5\t-2\ta, b\r\t\r1234.25\t30\t007\r",
               "größe;n;kind\n1,5;-2;a, b\n1.234,25;30;007\n", "größe;n;kind\n1.5;-2;a, b\n1'234.25;30;007\n",
               "größe|n|kind\n15e-1|\u22122|a, b\n1\u00A0234.25|+30.0|007\n",
               "sep=;\ngröße;n;kind;\n1,5;-2;a, b;\n1 234,25;30;007;\n",
               "\"größe\",\"n\",\"kind\"\n\"1,5\",\"-2\",\"a, b\"\n\"1234,25\",\"30\",\"007\"\n",
               " größe , n , kind \n 1.5 , -2 , \"a, b\" \n# checked\n\"1,234.25\", 30, 007\n",
               "Sizes; a survey\n\ngröße,n,kind\n1.5,-2,\"a, b\"\n1234.25,30,007\n",
               "Sizes,,\nYear,2024\n,,\ngröße,n,kind\n1.5,-2,\"a, b\"\n1234.25,30,007\n",
               "Sizes, weights, kinds, 2024\ngröße;n;kind\n1,5;-2;a, b\n1234,25;30;007\n",
               ",,,\n,größe,n,kind\n,1.5,-2,\"a, b\"\n,1234.25,30,007\n",
               "# by NumPy\n# größe,n,kind\n1.5,-2,\"a, b\"\n1234.25,30,007\n");
  CAPTURE(text);
  const Table table = read(text);
  CHECK(table.rows() == 2);
  REQUIRE(table.names() == Texts{"größe", "n", "kind"});
  CHECK(table.columns({"n", "größe"}).shape() == Shape{2, 2});
  CHECK(table.columns({"n", "größe"}).to_vector<double>() == Doubles{-2, 1.5, 30, 1234.25});
  CHECK(table.text("kind") == Texts{"a, b", "007"});
}

TEST_CASE_METHOD(Csv, "a header or a title above numbers changes none of them") {
  const std::string above =
      GENERATE("", "x,y\n", "My data\n", "My data,\n", "My data\n\nx,y\n", "# a remark\n");
  CAPTURE(above);
  CHECK(numbers(above + "1,2.5\n3,4\n") == Doubles{1, 2.5, 3, 4});
  CHECK(numbers(above + "1,2.5\n") == Doubles{1, 2.5});
}

TEST_CASE_METHOD(Csv, "tables of one column, of only text, and from pandas are read") {
  CHECK(numbers("1\n2\n") == Doubles{1, 2});
  CHECK(read("My data, 2024\n\nx\n1\n2\n3\n").names() == Texts{"x"});
  CHECK(numbers("x\n1,5\n2,25\n", {.decimal_mark = ','}) == Doubles{1.5, 2.25});
  CHECK(numbers("x\n1,5\n2,25\n", {.header = false}) == Doubles{1, 5, 2, 25});
  CHECK(numbers("1,5;2,5\n3,5;4,5\n") == Doubles{1.5, 2.5, 3.5, 4.5});
  CHECK(numbers(" 1  2 \n3 4\n", {.delimiter = ' '}) == Doubles{1, 2, 3, 4});
  CHECK(read("path,kind\na;b.png,cat\nc;d.png,cat\n").text("path") == Texts{"a;b.png", "c;d.png"});
  CHECK(read("1,2\n3,4\n").names() == Texts{"0", "1"});
  CHECK(read(",x,y\n0,1,2\n1,3,4\n").names() == Texts{"0", "x", "y"});
  CHECK(read(",0,1\n0,1,2\n1,3,4\n").rows() == 2);
  CHECK(read("2020,2021\n1,2\n", {.header = true}).names() == Texts{"2020", "2021"});
  CHECK(read("a,b\nx,y\n1,2\n", {.skip_lines = 1}).names() == Texts{"x", "y"});
  CHECK(read("x,y\n").to_array().shape() == Shape{0, 2});
  CHECK(read("n,note\n1,\"said \"\"hi\"\",\r\ntwice\"\n2,5\" disk\n").text("note") ==
        Texts{"said \"hi\",\ntwice", "5\" disk"});
}

TEST_CASE_METHOD(Csv, "other cells settle what 1.234 means") {
  CHECK(numbers("1.234,2\n") == Doubles{1.234, 2});
  CHECK(numbers("1,234;2\n") == Doubles{1.234, 2});
  CHECK(numbers("1.234;2,5\n") == Doubles{1234, 2.5});
  CHECK(numbers("1.234;2\n0.123;2\n") == Doubles{1.234, 2, 0.123, 2});
  CHECK(numbers("1,234\t2\n", {.decimal_mark = '.'}) == Doubles{1234, 2});
}

TEST_CASE_METHOD(Csv, "columns take the type that is asked for, or say why not") {
  const Table table =
      read("id,x,ok,kind\n9007199254740993,256,TRUE,dog\n2.0,,false,cat\n3,NaN,1,dog\n", {.missing = -1});
  CHECK(table.column("id", {.dtype = DType::int64}).to_vector<std::int64_t>() ==
        std::vector<std::int64_t>{9'007'199'254'740'993, 2, 3});
  CHECK(table.column("ok", {.dtype = DType::boolean}).to_vector<bool>() == std::vector{true, false, true});
  const Array half = table.column("x", {.dtype = DType::float16, .device = cpu(1)});
  CHECK((half.dtype() == DType::float16 && half.device() == cpu(1)));
  CHECK(half.to_vector<float>()[1] == -1);
  CHECK(std::isnan(half.to_vector<float>()[2]));
  CHECK_THROWS_WITH(table.column("x", {.dtype = DType::uint8}),
                    Says(R"(line 2, column "x": "256")", "uint8"));
  CHECK_THROWS_WITH(table.column("x", {.dtype = DType::int32}), Says("line 4", "int32"));
  CHECK_THROWS_WITH(table.column("id", {.dtype = DType::float16}), Says("line 2", "float16"));
  CHECK_THROWS_WITH(table.column("X"), Says(R"(no column is named "X"; there are "id", "x")"));

  CHECK_THROWS_WITH(read("x,x\n1,2\n").column("x"), Says(R"(2 columns are named "x")"));

  CHECK(table.categories("kind").classes == Texts{"cat", "dog"});
  CHECK(table.categories("kind").labels.to_vector<double>() == Doubles{1, 0, 1});
  CHECK(table.categories("kind", {"dog", "eel", "cat"}).labels.to_vector<double>() == Doubles{0, 2, 0});
  CHECK_THROWS_WITH(table.categories("kind", {"dog"}),
                    Says("line 3", R"("cat" is not one of the 1 classes)"));
  CHECK(numbers("1,,\n4,5,6\n7,8,9\n", {.missing = 0}) == Doubles{1, 0, 0, 4, 5, 6, 7, 8, 9});
}

TEST_CASE_METHOD(Csv, "a row of empty cells is never dropped on a guess") {
  const CsvOptions missing{.missing = -1};
  const CsvOptions keep{.missing = -1, .keep_empty_rows = true};
  const CsvOptions drop{.keep_empty_rows = false};
  CHECK(numbers("a,b\n1,2\n,\n\n5,6\n", missing) == Doubles{1, 2, -1, -1, 5, 6});
  CHECK(numbers("a,b\n,\n5,6\n", missing) == Doubles{-1, -1, 5, 6});
  CHECK(numbers(",\n5,6\n", missing) == Doubles{-1, -1, 5, 6});
  CHECK(numbers("x\n1\n\"\"\n3\n\n", missing) == Doubles{1, -1, 3});
  CHECK(numbers("a,b\n1,2\n,\n", keep) == Doubles{1, 2, -1, -1});
  CHECK(numbers("x\n1\n\n3\n\n", keep) == Doubles{1, -1, 3});
  CHECK(numbers("a,b\n1,2\n,\n5,6\n,\n", drop) == Doubles{1, 2, 5, 6});
  CHECK(numbers("x\n1\n\n3\n") == Doubles{1, 3});
  const Says asks("line 3", "CsvOptions::keep_empty_rows");
  CHECK_THROWS_WITH(read("a,b\n1,2\n,\n5,6\n"), asks);
  CHECK_THROWS_WITH(read("a,b\n1,2\n,\n", missing), asks);
  CHECK_THROWS_WITH(read("x\n1\n\n3\n", missing), asks);
}

TEST_CASE_METHOD(Csv, "a line that starts with # is a comment only if it cannot be a row") {
  const std::string reviews = "text\ngood\n# 1 film\nbad\n";
  CHECK_THROWS_WITH(read(reviews), Says("line 3", "CsvOptions::comments"));
  CHECK(read(reviews, {.comments = false}).text("text") == Texts{"good", "# 1 film", "bad"});
  CHECK(read(reviews, {.comments = true}).text("text") == Texts{"good", "bad"});
  CHECK(read("text\n\"# 1 film\"\n#bad\n").text("text") == Texts{"# 1 film", "#bad"});
  CHECK(read("text,n\n# 1 film,5\nbad,1\n").rows() == 2);
  CHECK(read("# 1 film,5\nbad,1\n").rows() == 2);
  CHECK(read("# 1 film\nbad\n", {.header = false, .comments = false}).rows() == 2);
  CHECK(numbers("x\n1\n# checked\n2\n") == Doubles{1, 2});
  CHECK(numbers("#a \"quote\nx,y\n#1,2\n3,4\n", {.comments = true}) == Doubles{3, 4});
  CHECK_THROWS_WITH(read("a,b,c\n1,2,3\n#REF!,5\n7,8,9\n"), Says("line 3", "CsvOptions::comments"));
}

TEST_CASE_METHOD(Csv, "a first row that could be values is not taken for a title or a header") {
  const std::string sparse = "ann,,\nbob,5,6\ncy,8,9\n";
  CHECK(read(sparse, {.header = false, .missing = 0}).text("0") == Texts{"ann", "bob", "cy"});
  CHECK(read(sparse, {.header = false, .skip_lines = 1}).rows() == 2);
  CHECK(read("ann,,\nbob,a,b\ncy,c,d\n", {.header = false}).rows() == 3);
  CHECK(read("good\nbad\n1\n2\n", {.header = false}).rows() == 4);
  CHECK(read("-,#DIV/0!\n1,2\n3,4\n").rows() == 3);
  const auto [text, options] = GENERATE(table<std::string, CsvOptions>({
      {"ann,,\nbob,5,6\ncy,8,9\n", {}},
      {"name,,\nbob,5,6\ncy,8,9\n", {.header = true}},
      {"ann,,\nbob,a,b\ncy,c,d\n", {}},
      {"ann\nbob,5,6\ncy,8,9\n", {.header = false}},
      {"ann,x\nbob,5,6\ncy,8,9\n", {.header = false}},
      {"A7,,\n1,5,6\n2,8,9\n", {.missing = 0}},
      {"x,y\n1,2,3\n4,5,6\n", {.header = true}},
      {"# 1 film\ngood\nbad\n", {}},
      {"review\ngood\nbad\n10\n", {}},
      {"a.png,cat\nb.png,dog\n", {}},
      {"2024-01-01,rain\n2024-01-02,sun\n", {}},
      {"ann,absent\nbob,5\ncy,absent\ndee,7\neve,8\n", {}},
      {"1,2\nx,y,z\n1,2,3\n4,5,6\n", {}},
  }));
  CAPTURE(text);
  CHECK_THROWS_WITH(read(text, options), Says("line 1: ", "CsvOptions::"));
}

TEST_CASE_METHOD(Csv, "a table that is wrong or ambiguous gets the cause and the line") {
  const auto [text, says] = GENERATE(table<std::string, std::string>({
      {"x,y\n1,2\n\n3\n5,6\n", "line 4: the table has 2 columns, but this row has 1"},
      {"x,y\r\n1,2\r\n3,4,5\r\n5,6\r\n", "line 3: the table has 2 columns, but this row has 3"},
      {"1,2\n3,4,5\n6,7,8\n", "line 1: the table has 3 columns, but this row has 2"},
      {"x,y\n1,2\n3", "may be cut off"},
      {"x,y\n1,\"2\n3,4\n", "line 2: a quote opens here"},
      {"x,y\n1,\"2\n\"\n3,4x\n", R"(line 2, column "y")"},
      {"x,y\n1,\"good\n2,\"bad\" film\n", "line 2: a quote opens here and ends inside a cell of line 3"},
      {"x,y\n1,2\n3,4x\n", R"(line 3, column "y": "4x" is not a number)"},
      {"x,y\n1,2\n3,1e999\n", R"(line 3, column "y": "1e999")"},
      {"x,y\n1,2\n3,\n", "line 3, column \"y\": \"\" is a missing value"},
      {"x;y\n1.234;2\n", "line 2, column \"x\": \"1.234\" may have a decimal mark"},
      {"x\ty\n1,234\t2\n", "set CsvOptions::decimal_mark"},
      {"x;y\n1,5;2\n1.5;2\n", "line 3, column \"x\": \"1.5\" does not go with the column's decimal mark"},
      {"x\n1,5\n2,25\n", "line 2: this may be two numbers under a title, or one with a decimal comma"},
      {"x,2020\n1,2\n3,4\n", "line 1: this may be a header or values"},
      {"land,2019,2020\nPeru,1.5,2\nChad,3,4\n", "line 1: this may be a header or values"},
      {"0,1,2\n0.5,0.1,0.2\n", "line 1: this may be a header or values"},
      {"a.png,cat\nb.png,cat\n", "line 1: this may be a header or values"},
      {"x,y\nm,kg\n1,2\n3,4\n", "line 1: this or line 2 may be the header"},
      {"Report;2026\nx;y\n1,5;2\n3;4,25\n", "CsvOptions::skip_lines"},
      {"x,y\n1,2,3\n4,5,6\n", "line 1: this has 2 cells and the rows below have 3"},
      {"\n,,\n", "no rows"},
      {std::string("\xFF\xFEx\0", 4), "save it as UTF-8"},
  }));
  CAPTURE(text);
  CHECK_THROWS_WITH(numbers(text), Says("mes données.csv: ", says));
}

TEST_CASE_METHOD(Csv, "a damaged table is an error or a table, and never a crash") {
  const std::string text = "Title\nx;y;z\n1,5;2;\"3\"\n4;5,25;6\n7;8;9\n";
  const std::string_view letters = ",;\t\"\n\r.-#x0 ";
  std::mt19937 random = seeded(4);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string damaged = text.substr(0, trial % 2 == 0 ? text.size() : 1 + (random() % text.size()));
    for (int i = 0; i < trial % 9; ++i)
      damaged[random() % damaged.size()] = letters[random() % letters.size()];
    CAPTURE(damaged);
    try {
      const Table table = read(damaged);
      const Array values = table.to_array();
      CHECK(values.shape() == Shape{table.rows(), std::ssize(table.names())});
    } catch (const Error& error) {
      CHECK_THAT(error.what(), Says("données.csv: line ") || Says("données.csv: there are no rows"));
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace sluice::io::testing::csv_test
