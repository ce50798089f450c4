#include <sluice/error.h>
#include <sluice/io/chat_template.h>

#include <future>

#include "tests/io/support.h"

namespace sluice::io::testing::chat_template_test {
namespace {

class Chat {
 protected:
  ChatTemplate load(std::string_view source) {
    return ChatTemplate(folder.write("chat_template.jinja", bytes(source)).parent_path());
  }
  std::string render(std::string_view source) { return load(source).render(messages); }
  ChatTemplate configure(std::string_view json) {
    return ChatTemplate(folder.write("tokenizer_config.json", bytes(json)).parent_path());
  }

  Scratch folder;
  std::vector<ChatMessage> messages = {{"system", " Be brief. "}, {"user", "{{ 1 + 1 }} {% é"}};
};

std::string repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST_CASE_METHOD(Chat, "threads share a chat template, and messages stay data") {
  const ChatTemplate chat = load(R"({% set turns = namespace(count=0) %}
{% for message in messages %}
  {% set turns.count = turns.count + 1 %}
{{ turns.count }} {{ message.role | upper }}: {{ message['content'] | trim }}
{% endfor %}
{# The model goes on from here. #}
{% if add_generation_prompt %}
  {{- 'BOT:' }}
{%- endif %}
)");
  const std::string text = "1 SYSTEM: Be brief.\n2 USER: {{ 1 + 1 }} {% é\n";
  CHECK(chat.render(messages) == text);
  std::vector<std::future<std::string>> results(8);
  for (auto& result : results)
    result = std::async(std::launch::async,
                        [&] { return chat.render(messages, {.add_generation_prompt = true}); });
  for (auto& result : results) CHECK(result.get() == text + "BOT:");
  CHECK_THROWS_WITH(chat.render({}), Says("at least one message"));
}

TEST_CASE_METHOD(Chat, "a chat template is found in each place that a model keeps it") {
  CHECK_FALSE(ChatTemplate::exists_in(folder / "missing"));
  CHECK_THROWS_WITH(configure(R"({"chat_template": null})"), Says("has no chat template"));
  CHECK_FALSE(ChatTemplate::exists_in(folder / ""));
  CHECK_THROWS_WITH(configure("{"), Says("tokenizer_config.json", "not a JSON object"));
  CHECK_THROWS_WITH(configure(R"({"chat_template": 1})"), Says("neither a string nor a list"));
  CHECK_THROWS_WITH(configure(R"({"chat_template": [1, {"name": "rag"}]})"), Says("named \"default\""));
  CHECK(configure(R"({"chat_template": [{"name": "default", "template": "a"}]})").render(messages) == "a");
  folder.write("special_tokens_map.json", bytes(R"({"eos_token": {"content": "</s>"}})"));
  CHECK(
      configure(R"({"chat_template": "{{ bos_token + eos_token }}", "bos_token": "<s>"})").render(messages) ==
      "<s></s>");
  CHECK(ChatTemplate::exists_in(folder / ""));
  CHECK(render("own {{ bos_token }}") == "own <s>");
}

TEST_CASE_METHOD(Chat, "a chat template's expressions mean what they do in Python") {
  CHECK(render("{{ 1 + 2 * 3 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ not 1 == 2 }} {{ '' or none }}") ==
        "7 -4 2 True None");
  CHECK(render("{{ 'aéb'[::-1] }} {{ 'aéb'[-2] }} {{ 'aéb' | length }} {{ 'a' if nothing }}") == "béa é 3 ");
  CHECK(render("{{ {'a': [1, 'é']} | tojson }}") == R"({"a": [1, "é"]})");
  CHECK(render("{% set x = 0 %}{% for m in messages %}{% set x = 1 %}{% endfor %}{{ x }}") == "0");
}

TEST_CASE_METHOD(Chat, "a chat template's faults are named with their line") {
  const auto [source, cause] = GENERATE(table<std::string, std::string>({
      {"{{ raise_exception('Roles must\nalternate.') }}", "Roles must alternate."},
      {"{% macro f() %}{% endmacro %}", "\"macro\""},
      {"{% include 'other' %}", "\"include\""},
      {"{% set x %}a{% endset %}", "\"set\" of a block"},
      {"{% break %}", "\"break\""},
      {"{{ 'a' | wordwrap }}", "filter \"wordwrap\""},
      {"{{ 'a'.zfill(3) }}", "method \"zfill\""},
      {"{{ 1 is callable }}", "test \"callable\""},
      {"{{ lipsum() }}", "function \"lipsum\""},
      {"{{ 1 | tojson(sort_keys=true) }}", "sort_keys"},
      {"{{ 'é' | upper }}", "beyond ASCII"},
      {"{{ 1.5 }}", "fraction"},
      {"{{ 1 / 2 }}", "operator \"/\""},
      {"{{ 1 < 2 < 3 }}", "chain of comparisons"},
      {"{{ messages }}", "printing a list"},
      {"{{ nothing.role }}", "no item \"role\""},
      {"{{ 1 % 0 }}", "by zero"},
      {"{{ 9223372036854775807 + 1 }}", "64 bits"},
      {"{% if true %}", "\"endif\" is missing"},
      {"{{ 'a }}", "string is not closed"},
      {"{{ 1", "tag is not closed"},
      {"{# a", "comment is not closed"},
  }));
  CHECK_THROWS_WITH(render("\n" + source), Says("chat_template.jinja: line ", cause));
}

TEST_CASE_METHOD(Chat, "a chat template may hold an unknown filter that it does not reach") {
  CHECK(render("{% if tools %}{{ tools | wordwrap }}{% endif %}a") == "a");
  CHECK_THROWS_WITH(render("\n\n{{ tools | wordwrap }}"), Says("line 3:"));
}

TEST_CASE_METHOD(Chat, "a chat template cannot use unbounded stack, memory or time") {
  for (const std::string& deep :
       {repeated("{% if 1 %}", 9999), "{{" + repeated("(", 9999), "{{" + repeated("1+", 9999),
        "{{" + repeated("not ", 9999) + "1", "{{ x" + repeated(".x", 9999)})
    CHECK_THROWS_WITH(load(deep + "}}"), Says("deeper than 128"));
  CHECK_THROWS_WITH(load(repeated("ab", 1 << 20)), Says("larger than 1 MiB"));
  const auto often = [&](const std::string& body) {
    return render("{% set n = namespace(x='a' * 1000, big='a' * 1000 * 1000) %}{% for i in range(2000) %}" +
                  body + "{% endfor %}");
  };
  CHECK_THROWS_WITH(often("{% set n.x = [n.x] %}"), Says("deeper than 128"));
  CHECK_THROWS_WITH(often("{% set n.x = n.x + n.x %}"), Says("larger than 64 MiB"));
  CHECK_THROWS_WITH(often("{{ n.big }}"), Says("larger than 64 MiB"));
  CHECK_THROWS_WITH(often("{{ n.big * 999999999999 }}"), Says("larger than 64 MiB"));
  CHECK_THROWS_WITH(often("{{ n.x.replace('a', n.big) }}"), Says("larger than 64 MiB"));
  CHECK_THROWS_WITH(often("{{ 'b' in n.big }}"), Says("more than 1024 MiB"));
  CHECK_THROWS_WITH(often("{{ range(999999999999) }}"), Says("more than 1000000 items"));
  CHECK_THROWS_WITH(often("{% for j in n.x if false %}{% endfor %}"), Says("more than 1000000 times"));
}

TEST_CASE_METHOD(Chat, "a long conversation is within a chat template's limits") {
  messages.assign(5000, {"user", std::string(1000, 'a')});
  CHECK(render("{% for m in messages %}{{ messages[messages | length - loop.index].content }}{% endfor %}")
            .size() == 5'000'000);
}

}  // namespace
}  // namespace sluice::io::testing::chat_template_test
