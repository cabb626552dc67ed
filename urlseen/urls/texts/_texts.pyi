from urlseen.urls.texts.twin import join_lines, read_json, split_lines, write_json

__all__ = ["join_lines", "read_json", "split_lines", "write_json"]
