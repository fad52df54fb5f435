#include "emit/helpers.h"

#include <algorithm>

#include "emit/names.h"

namespace surefuse::emit {
namespace {

constexpr std::string_view kMarker = "\n//:";

/// The identifiers and numbers outside comments and strings.
std::vector<std::string_view> words_of(std::string_view code) {
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < code.size();) {
    std::size_t end = at + 1;
    if (code.substr(at, 2) == "//") {
      end = code.find('\n', at);
    } else if (code[at] == '"') {
      end = std::min(code.find('"', end), code.size()) + 1;
    } else if (is_word_character(code[at])) {
      while (end < code.size() && is_word_character(code[end])) ++end;
      words.push_back(code.substr(at, end - at));
    }
    at = end;
  }
  return words;
}

}  // namespace

HelperLibrary::HelperLibrary(std::initializer_list<std::string_view> folders) {
  for (const std::string_view folder : folders) {
    const int first_of_folder = static_cast<int>(pieces_.size());
    for (const EmbeddedFile& file : device_files()) {
      if (file.path.substr(0, file.path.find('/')) != folder) continue;
      for (Piece& piece : cut(file.text)) {
        for (const std::string_view name : piece.names) {
          std::vector<int>& known = definitions_[name];
          if (known.empty() || known.front() >= first_of_folder)
            known.push_back(static_cast<int>(pieces_.size()));
        }
        pieces_.push_back(std::move(piece));
      }
    }
  }
}

std::vector<HelperLibrary::Piece> HelperLibrary::cut(std::string_view file) {
  std::vector<Piece> pieces;
  for (std::size_t marker = file.find(kMarker); marker != std::string_view::npos;) {
    const std::size_t names = marker + kMarker.size();
    const std::size_t text = file.find('\n', names) + 1;
    marker = file.find(kMarker, text);
    Piece piece{.names = words_of(file.substr(names, text - names)),
                .text = file.substr(text, marker - text)};
    while (piece.text.ends_with('\n')) piece.text.remove_suffix(1);
    if (const auto keyword = std::find(piece.names.begin(), piece.names.end(), "if");
        keyword != piece.names.end()) {
      piece.condition = piece.names.back();
      piece.names.erase(keyword, piece.names.end());
    }
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

std::vector<int> HelperLibrary::mentioned_in(std::string_view code) const {
  std::vector<int> mentioned;
  std::vector<bool> seen(pieces_.size());
  for (const std::string_view word : words_of(code)) {
    const auto found = definitions_.find(word);
    if (found == definitions_.end()) continue;
    for (const int piece : found->second) {
      if (!seen[piece]) mentioned.push_back(piece);
      seen[piece] = true;
    }
  }
  return mentioned;
}

std::string HelperLibrary::needed_by(std::string_view code, std::span<const std::string_view> dtypes) const {
  std::vector<int> order;
  std::vector<bool> visited(pieces_.size());
  const std::function<void(std::string_view)> visit = [&](std::string_view text) {
    for (const int index : mentioned_in(text)) {
      const Piece& piece = pieces_[index];
      const bool applies =
          piece.condition.empty() || std::count(dtypes.begin(), dtypes.end(), piece.condition) > 0;
      if (visited[index] || !applies) continue;
      visited[index] = true;
      visit(piece.text);
      order.push_back(index);
    }
  };
  visit(code);

  // Pieces of one line stand together, and the others apart.
  std::string text;
  bool after_long = false;
  for (const int index : order) {
    const bool is_long = pieces_[index].text.find('\n') != std::string_view::npos;
    if (!text.empty() && (is_long || after_long)) text += '\n';
    text.append(pieces_[index].text) += '\n';
    after_long = is_long;
  }
  return text;
}

}  // namespace surefuse::emit
