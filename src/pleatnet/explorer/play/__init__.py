"""Play: the explorer on points that you draw, with a local server that builds their nets."""

from pleatnet.explorer.play.board import Board, create_shape_board, create_table_board
from pleatnet.explorer.play.server import create_app, open_server
